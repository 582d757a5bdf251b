"""Learning from labelled chunks which current each stretch of bases gives."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from wavesmith.tasks.basecaller.simulation.level_table import LevelTable
from wavesmith.tasks.basecaller.simulation.resquiggle import base_starts, redrawn_starts

Window = tuple[int, int]
"""A k-mer's first base, counted from the base in the pore, and its k."""

CONTEXT = 10
"""The most bases to either side that bear on a level."""
_PRIOR_EVENTS = 10
"""A k-mer's effect is shrunk as if it had also been seen this often with none."""
_SINGLES = [(first, 1) for first in range(-7, 5)]
_PAIRS = [(first, 2) for first in range(-7, 7)]
_TRIPLES = [(first, 3) for first in range(-8, 7)]
_WIDE = [*_TRIPLES, *((first, 4) for first in range(-7, 5)), (-2, 5), (-3, 6), (-2, 6)]
# Each round: windows, then share of chunks. While the alignment is poor, a longer k-mer could take on its
# neighbour's level, and then be skipped for good.
_ROUNDS = [(_SINGLES, 0.1)] * 8 + [(_PAIRS, 0.1)] * 8 + [(_TRIPLES, 0.3)] * 4 + [(_WIDE, 1.0)] * 2
_LEAST_CHUNKS_A_ROUND = 40
_SMOOTHING_BASES = 30


def kmers(bases: np.ndarray, window: Window) -> np.ndarray:
    """For each base, the number of the k-mer at that window. The sequence wraps at its ends."""
    first, size = window
    numbers = np.zeros(len(bases), np.int64)
    for offset in range(first, first + size):
        numbers = 4 * numbers + np.roll(bases, -offset) - 1
    return numbers


@dataclass(frozen=True)
class PoreModel:
    """A level is the sum of the effects of short overlapping k-mers, which far less data fixes than a table of
    9-mers."""

    effects: dict[Window, np.ndarray]
    spread: tuple[Window, np.ndarray] | None = None

    def levels(self, bases: np.ndarray) -> np.ndarray:
        return np.sum([effects[kmers(bases, window)] for window, effects in self.effects.items()], axis=0)

    def spreads(self, bases: np.ndarray) -> np.ndarray:
        return self.spread[1][kmers(bases, self.spread[0])] if self.spread else np.ones(len(bases))


@dataclass(frozen=True)
class AlignedChunks:
    """Chunks end to end, each rid of its own error of scaling."""

    signal: np.ndarray
    bases: np.ndarray
    starts: np.ndarray
    dwells: np.ndarray
    inner: np.ndarray
    """Whether a base is far enough from its chunk's ends to have a context and a sure place."""
    gains: np.ndarray
    """For each chunk, the factor and the offset that were taken out."""

    @property
    def means(self) -> np.ndarray:
        means: np.ndarray = np.add.reduceat(self.signal, self.starts) / self.dwells
        return means


def fit_pore_model(
    signals: np.ndarray, labels: list[np.ndarray], table: LevelTable | None = None
) -> tuple[PoreModel, AlignedChunks]:
    """Aligning and fitting take turns, from a start that needs no alignment."""
    model = _by_composition(signals, labels)
    noise = 0.6 * float(signals.std())
    for windows, share in _ROUNDS:
        every = max(1, min(round(1 / share), len(signals) // _LEAST_CHUNKS_A_ROUND))
        aligned = _align(signals[::every], labels[::every], model, noise, is_typical=windows in (_TRIPLES, _WIDE))
        start = _from_table(aligned, table) if table and share == 1 else PoreModel({})
        model = _fitted(aligned, windows, start)
        noise = max(1.25 * float(np.abs(residuals(model, aligned)).mean()), 1e-3)
    return model, aligned


def residuals(model: PoreModel, aligned: AlignedChunks) -> np.ndarray:
    left: np.ndarray = aligned.signal - np.repeat(model.levels(aligned.bases), aligned.dwells)
    return left


def table_correlation(aligned: AlignedChunks, table: LevelTable) -> float:
    levels = _from_table(aligned, table).levels(aligned.bases)
    return float(np.corrcoef(levels[aligned.inner], aligned.means[aligned.inner])[0, 1])


def _by_composition(signals: np.ndarray, labels: list[np.ndarray]) -> PoreModel:
    """Over a long stretch, the mean current follows the share of each base, wherever each one lies."""
    shares = []
    means = []
    for signal, label in zip(signals, labels, strict=True):
        edges = np.arange(len(label)) * len(signal) // len(label)
        evenly = np.add.reduceat(signal, edges) / np.diff(edges, append=len(signal))
        means.append(uniform_filter1d(evenly, _SMOOTHING_BASES))
        shares.append(uniform_filter1d(np.eye(4)[label - 1], _SMOOTHING_BASES, axis=0))
    effects = np.linalg.lstsq(np.concatenate(shares), np.concatenate(means))[0]
    standard = (effects - effects.mean()) / max(effects.std(), 1e-9)
    return PoreModel({(0, 1): signals.mean() + 0.8 * signals.std() * standard})


def _align(
    signals: np.ndarray, labels: list[np.ndarray], model: PoreModel, noise: float, is_typical: bool
) -> AlignedChunks:
    """By the likeliest path, or by a typical one."""
    random = np.random.default_rng(0)
    bases = np.concatenate(labels)
    all_levels = np.split(model.levels(bases), np.cumsum([len(label) for label in labels])[:-1])
    corrected = []
    all_dwells = []
    gains = []
    inner = []
    for signal, levels in zip(signals, all_levels, strict=True):
        starts = base_starts(signal, levels, noise)
        dwells = np.diff(redrawn_starts(signal, levels, noise, starts, random) if is_typical else starts)
        expected = np.repeat(levels, dwells)
        factor = np.clip(np.cov(expected, signal)[0, 1] / max(expected.var(), 1e-9), 0.5, 2)
        offset = signal.mean() - factor * expected.mean()
        places = np.arange(len(levels))
        corrected.append((signal - offset) / factor)
        all_dwells.append(dwells)
        gains.append((factor, offset))
        inner.append((places >= CONTEXT) & (places < len(levels) - CONTEXT))
    # The chunks keep their common scale, or it would drift with the model's.
    common_factor, common_offset = np.median(gains, axis=0)
    factors, offsets = np.array(gains).T
    factors = factors / common_factor
    dwells = np.concatenate(all_dwells)
    return AlignedChunks(
        np.concatenate(corrected) * common_factor + common_offset,
        bases,
        np.cumsum(dwells) - dwells,
        dwells,
        np.concatenate(inner),
        np.stack([factors, offsets - factors * common_offset], 1),
    )


def _fitted(aligned: AlignedChunks, windows: list[Window], start: PoreModel) -> PoreModel:
    """By backfitting. A brief base says little of its level, and a stalled one no more than a usual one."""
    weights = aligned.inner * (aligned.dwells / aligned.dwells.mean()).clip(max=1)
    left = aligned.means - (start.levels(aligned.bases) if start.effects else 0)
    effects = {window: np.zeros(4 ** window[1]) for window in windows}
    numbers = {window: kmers(aligned.bases, window) for window in windows}
    totals = {window: np.bincount(numbers[window], weights, 4 ** window[1]) for window in windows}
    central_first = sorted(windows, key=lambda window: (window[1] > 3, abs(window[0] + (window[1] - 1) / 2)))
    for window in central_first * 3:
        left += effects[window][numbers[window]]
        sums = np.bincount(numbers[window], weights * left, 4 ** window[1])
        effects[window] = sums / (totals[window] + _PRIOR_EVENTS)
        left -= effects[window][numbers[window]]
    for window, values in start.effects.items():
        effects[window] = effects.get(window, 0) + values
    return replace(start, effects=effects)


def _from_table(aligned: AlignedChunks, table: LevelTable) -> PoreModel:
    """The table in the chunks' units, at the offset and in the direction (RNA runs backwards) that suit them."""
    means = aligned.means[aligned.inner]
    forwards = np.arange(len(table.levels))
    backwards = forwards.reshape([4] * table.size).T.ravel()

    def looked_up(first: int, order: np.ndarray) -> np.ndarray:
        levels: np.ndarray = table.levels[order[kmers(aligned.bases, (first, table.size))[aligned.inner]]]
        return levels

    choices = [(first, order) for first in range(-CONTEXT, CONTEXT - table.size + 2) for order in (forwards, backwards)]
    first, order = max(choices, key=lambda choice: np.corrcoef(looked_up(*choice), means)[0, 1])
    line = np.polyfit(looked_up(first, order), means, 1)
    window = (first, table.size)
    spread = None if table.spreads is None else (window, table.spreads[order])
    return PoreModel({window: np.polyval(line, table.levels[order])}, spread)
