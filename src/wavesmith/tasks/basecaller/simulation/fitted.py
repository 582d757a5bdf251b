"""Synthetic chunks of new sequence, with the levels, dwells and noise of the user's own."""

from typing import NamedTuple

import numpy as np

from wavesmith.tasks.basecaller.kernels import compiled
from wavesmith.tasks.basecaller.simulation.level_table import LevelTable
from wavesmith.tasks.basecaller.simulation.pore_model import (
    CONTEXT,
    fit_pore_model,
    kmers,
    residuals,
    table_correlation,
)

_PIECE_BASES = (3, 7)
"""Long enough to hold real steps between levels, too short to recall a read by."""
_JOINT = (0, -1, 1, -2, 2, -3, 3)
"""The bases around the start of a piece, from the one that bears most on the current."""
_AGREEING_BASES = (3, 6)
"""About this many of those are the same on both sides of a joint. Fewer make newer sequence, and a rougher joint."""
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
    """Short pieces of the real chunks are joined where their bases agree, and moved to the levels of the sequence that
    they now spell. So the dwells, the slopes between levels, the spikes and the stalls are all real ones."""

    def __init__(self, signals: np.ndarray, labels: list[np.ndarray], table: LevelTable | None = None) -> None:
        self.model, self._real = fit_pore_model(signals, labels, table)
        real = self._real
        left = residuals(self.model, real)
        self.explained = 1 - float(left.var() / real.signal.var())
        """The share of the current's variance that the levels account for."""
        self.table_correlation = table_correlation(real, table) if table else None
        """Of the table alone with the bases' mean current. The fit makes up for a wrong table, and so hides it."""
        self._noise = (left / np.repeat(self.model.spreads(real.bases), real.dwells)).astype(np.float32)
        joints = np.ravel_multi_index([kmers(real.bases, (place, 1)) for place in _JOINT], [4] * len(_JOINT))
        inner = np.flatnonzero(real.inner)
        self._by_joint = inner[np.argsort(joints[inner], kind="stable")]
        self._ranks = np.searchsorted(joints[self._by_joint], joints)
        self._mean_dwell = float(real.dwells[inner].mean())

    def chunks(self, count: int, samples: int, random: np.random.Generator) -> SyntheticChunks:
        wanted = count * samples
        donors = self._donors(round(_SPARE_BASES * wanted / self._mean_dwell) + 4 * CONTEXT, random)
        bases = self._real.bases[donors]
        levels = self.model.levels(bases)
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

    def _donors(self, count: int, random: np.random.Generator) -> np.ndarray:
        """The real base that each new one copies."""
        choices = len(self._by_joint)
        leaps = random.uniform(-1, 1, count) * choices / 4 ** random.uniform(*_AGREEING_BASES, count)
        starts_piece = np.isin(np.arange(count), random.integers(*_PIECE_BASES, count, endpoint=True).cumsum())
        first = random.choice(self._by_joint)
        donors: np.ndarray = _walk(
            first, starts_piece, leaps.astype(int), self._real.inner, self._ranks, self._by_joint
        )
        return donors


@compiled
def _walk(
    base: int, starts_piece: np.ndarray, leaps: np.ndarray, inner: np.ndarray, ranks: np.ndarray, by_joint: np.ndarray
) -> np.ndarray:
    """Along the real bases. A new piece starts near the next one in `by_joint`, where neighbours have like bases."""
    donors = np.empty(len(leaps), np.int64)
    for step in range(len(leaps)):
        if starts_piece[step] or not inner[base]:
            base = by_joint[(ranks[base] + leaps[step]) % len(by_joint)]
        donors[step] = base
        base += 1
    return donors
