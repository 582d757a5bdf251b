"""Synthetic chunks of new sequence, with the levels, dwells and noise of the user's own."""

from typing import NamedTuple

import numpy as np

from wavesmith.tasks.basecaller.simulation.level_table import LevelTable
from wavesmith.tasks.basecaller.simulation.pore_model import (
    CONTEXT,
    fit_pore_model,
    kmers,
    residuals,
    table_correlation,
)

_LEVEL_BINS = 8
_JUMP_BINS = 9
_PIECE_BASES = 6
"""New sequence is made of pieces of the labels: long enough to keep their composition, too short to recall them."""
_SPARE_BASES = 1.25
HINT_BASES = 12
_FIRST_HINT_BASE = -7


class SyntheticChunks(NamedTuple):
    signals: np.ndarray
    """In the units of the real ones."""
    labels: list[np.ndarray]
    hints: np.ndarray
    """For each sample, the number of the k-mer of `HINT_BASES` that lies in and around the pore."""


class FittedSimulator:
    """Each new base borrows the dwell and the noise of a real one that had a like level, between like neighbours.
    So the slopes between levels, the spikes and the stalls are real ones too."""

    def __init__(self, signals: np.ndarray, labels: list[np.ndarray], table: LevelTable | None = None) -> None:
        self.model, self._real = fit_pore_model(signals, labels, table)
        real = self._real
        left = residuals(self.model, real)
        self.explained = 1 - float(left.var() / real.signal.var())
        """The share of the current's variance that the levels account for."""
        self.table_correlation = table_correlation(real, table) if table else None
        """Of the table alone with the bases' mean current. The fit makes up for a wrong table, and so hides it."""
        self._noise = (left / np.repeat(self.model.spreads(real.bases), real.dwells)).astype(np.float32)
        levels = self.model.levels(real.bases)
        self._level_edges = np.quantile(levels, np.arange(1, _LEVEL_BINS) / _LEVEL_BINS)
        self._jump_edges = np.quantile(np.diff(levels), np.arange(1, _JUMP_BINS) / _JUMP_BINS)
        donors = np.flatnonzero(real.inner)
        kinds = self._kinds(levels)[donors]
        order = np.argsort(kinds, kind="stable")
        self._donors = donors[order]
        self._first_donor = np.searchsorted(kinds[order], np.arange(_LEVEL_BINS * _JUMP_BINS**2 + 1))
        self._mean_dwell = float(real.dwells[donors].mean())

    def chunks(self, count: int, samples: int, random: np.random.Generator) -> SyntheticChunks:
        wanted = count * samples
        bases = self._sequence(round(_SPARE_BASES * wanted / self._mean_dwell) + 4 * CONTEXT, random)
        levels = self.model.levels(bases)
        donors = self._donors_for(levels, random)
        dwells = self._real.dwells[donors].clip(max=samples // 4)
        # The sequence wraps, so it can be read again if it falls short.
        places = np.resize(np.repeat(np.arange(len(bases)), dwells), wanted)
        ages = np.arange(wanted) % dwells.sum() - (np.cumsum(dwells) - dwells)[places]
        noise = self._noise[self._real.starts[donors][places] + ages] * self.model.spreads(bases)[places]
        gains = random.choice(self._real.gains, count)
        signals = (levels[places] + noise).reshape(count, samples) * gains[:, :1] + gains[:, 1:]
        labels = [bases[row[np.diff(row, prepend=-1) != 0]] for row in places.reshape(count, samples)]
        hints = kmers(bases, (_FIRST_HINT_BASE, HINT_BASES))[places].reshape(count, samples)
        return SyntheticChunks(signals.astype(np.float32), labels, hints)

    def _sequence(self, length: int, random: np.random.Generator) -> np.ndarray:
        starts = random.integers(len(self._real.bases) - _PIECE_BASES, size=length // _PIECE_BASES + 1)
        bases: np.ndarray = self._real.bases[starts[:, None] + np.arange(_PIECE_BASES)].ravel()
        return bases

    def _kinds(self, levels: np.ndarray) -> np.ndarray:
        jumps = np.searchsorted(self._jump_edges, levels - np.roll(levels, 1))
        kinds: np.ndarray = np.searchsorted(self._level_edges, levels) * _JUMP_BINS + jumps
        return kinds * _JUMP_BINS + np.roll(jumps, -1)

    def _donors_for(self, levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A kind that no real base had takes one of the next kind."""
        kinds = self._kinds(levels)
        first = self._first_donor[kinds]
        chosen = first + (random.random(len(kinds)) * (self._first_donor[kinds + 1] - first)).astype(int)
        donors: np.ndarray = self._donors[chosen.clip(max=len(self._donors) - 1)]
        return donors
