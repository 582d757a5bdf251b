"""Agglomerative clustering of windows by voice, with no threshold that belongs to one model.

Cosines are put on a scale that is measured in each recording: strangers are at 0, and a voice is at 1 from itself.
Two groups are compared after taking away what they share with the recording's other voices, since people of one sex,
age or accent are all somewhat alike. A short window is expected to be less like any other, by the square root of
its length.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wavesmith.apps.diarization.speech import Link

_SAME_VOICE = 0.62
"""The least likeness of two groups of one speaker."""
_MINOR_WEIGHT = 0.15
"""Times the root of the recording's weight: a group this small needs half of that likeness to be taken in."""
_PRIOR_PAIRS = 5.0
_PRIOR_OTHERS = 2.0
"""This many windows of perfect strangers count among a recording's other voices."""
_MOST_SHARED = 0.5
"""Of two groups' own cosine. The other groups may be parts of the same voice, and must not keep it divided."""
_NEIGHBOURS = 3
_LEAST_OWN = 0.25
"""Of the way from a stranger's cosine to 1. It holds where no two windows are of one voice."""
_LINK_WEIGHT = 0.15
_LINK_PULL = 0.05
_BLOCK_GROUPS = 400
_BLOCK_REDUCTION = 4
_SPARE_GROUPS = 3
_ROUNDS = 2
_MIXTURE_COSINE = 0.6
"""Of one voice's own cosine. Windows that are no more alike than this are of no one person."""
_MIXTURE_LEAST_WEIGHT = 10.0
_MIXTURE_MOST_SHARE = 0.05
_SCATTERED_RUNS = 0.35
_LEAST_EXPECTED_RUNS = 3.0


@dataclass(frozen=True)
class Windows:
    vectors: np.ndarray
    weights: np.ndarray
    """Their lengths, as shares of a whole window."""
    tracks: np.ndarray
    """Windows of different tracks are never one speaker. Within a track they are in order of time."""
    links: Sequence[Link]
    stranger: float
    """The usual cosine of two different voices."""


def cluster(windows: Windows, least: int = 1, most: int | None = None) -> np.ndarray:
    """Each window's speaker."""
    state = _State.of(windows)
    labels = np.arange(len(windows.vectors))
    while labels.max() >= max(_BLOCK_GROUPS, 2 * least * _SPARE_GROUPS * _BLOCK_REDUCTION):
        fewer = state.merged_in_blocks(labels)
        if fewer.max() == labels.max():
            break
        labels = fewer
    labels = _Groups(state, labels).merged(_alike, least * _SPARE_GROUPS)
    minor = _MINOR_WEIGHT * np.sqrt(windows.weights.sum())

    def absorbable(likeness: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.where(likeness > _SAME_VOICE * sizes / (sizes + minor), _ward(likeness, sizes), np.inf)

    for _ in range(_ROUNDS):
        labels = _Groups(state, state.reassigned(labels)).merged(absorbable, least)
    labels = state.without_mixtures(labels, least)
    if most:
        labels = _Groups(state, labels).merged(_ward, most)
    return state.reassigned(labels)


def likeness_to_speakers(windows: Windows, labels: np.ndarray) -> np.ndarray:
    """(windows, speakers)."""
    return _State.of(windows).likeness(labels)


def _closest(likeness: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return -likeness


def _alike(likeness: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.where(likeness > _SAME_VOICE, -likeness, np.inf)


def _ward(likeness: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Small groups go first, so that a stray sound does not take up one of the speakers that were asked for."""
    return (1 - likeness) * sizes


def _is_scattered(labels: np.ndarray) -> np.ndarray:
    """For each group, whether its windows follow each other far less often than is usual. A person holds the floor."""
    follows = labels[1:] == labels[:-1]
    counts = np.bincount(labels)
    expected = counts * follows.sum() / len(labels)
    runs = np.bincount(labels[1:], follows, len(counts))
    return (expected >= _LEAST_EXPECTED_RUNS) & (runs < _SCATTERED_RUNS * expected)


def _own_cosine(windows: Windows) -> float:
    """Of two whole windows of one voice, above a stranger's. A window's closest neighbour in time is that voice."""
    vectors = windows.vectors
    roots = np.sqrt(windows.weights)
    best = np.zeros(len(vectors))
    for step in range(1, min(_NEIGHBOURS + 1, len(vectors))):
        cosines = ((vectors[step:] * vectors[:-step]).sum(1) - windows.stranger) / (roots[step:] * roots[:-step])
        best[step:] = np.maximum(best[step:], cosines)
        best[:-step] = np.maximum(best[:-step], cosines)
    return float(max(min(np.median(best), 1 - windows.stranger), _LEAST_OWN * (1 - windows.stranger), 1e-6))


@dataclass(frozen=True)
class _State:
    windows: Windows
    pairs: np.ndarray
    evidence: np.ndarray
    own_cosine: float

    @classmethod
    def of(cls, windows: Windows) -> "_State":
        links = np.reshape(windows.links, (-1, 3))
        return cls(windows, links[:, :2].astype(int), links[:, 2], _own_cosine(windows))

    def merged_in_blocks(self, labels: np.ndarray) -> np.ndarray:
        """A block at a time, so that the work is in proportion to the length."""
        merged = labels.copy()
        for groups in np.array_split(np.arange(labels.max() + 1), labels.max() // _BLOCK_GROUPS + 1):
            inside = (labels >= groups[0]) & (labels <= groups[-1])
            part = _Groups(self._part(inside), labels[inside] - groups[0])
            merged[inside] = groups[0] + part.merged(_closest, -(-len(groups) // _BLOCK_REDUCTION))
        return np.unique(merged, return_inverse=True)[1]

    def likeness(self, labels: np.ndarray) -> np.ndarray:
        """Of each window to each group. A window is left out of its own."""
        windows = self.windows
        groups = _Groups(self, labels)
        roots = np.sqrt(windows.weights)
        totals = windows.vectors @ groups.sums.T - windows.stranger * groups.roots
        weights = np.tile(groups.weights, (len(labels), 1))
        rows = np.flatnonzero(np.bincount(labels)[labels] > 1)
        totals[rows, labels[rows]] -= roots[rows] * (1 - windows.stranger)
        weights[rows, labels[rows]] -= windows.weights[rows]
        return totals / weights / roots[:, None] / np.sqrt(groups.own_cosines() * self.own_cosine)

    def reassigned(self, labels: np.ndarray) -> np.ndarray:
        """Each window goes to the likeliest speaker, drawn by its links. No speaker is left without one."""
        scores = self.likeness(labels) * self.windows.weights[:, None]
        for here, there in (self.pairs.T, self.pairs.T[::-1]):
            np.add.at(scores, (here, labels[there]), _LINK_PULL * self.evidence)
        tracks = self.windows.tracks
        firsts = np.unique(labels, return_index=True)[1]
        moved = np.where(tracks[:, None] == tracks[firsts], scores, -np.inf).argmax(1)
        while len(lost := np.setdiff1d(labels, moved)):
            moved = np.where(np.isin(labels, lost), labels, moved)
        return moved

    def without_mixtures(self, labels: np.ndarray, least: int) -> np.ndarray:
        """In a long recording, overlap and noise gather into small groups of their own. Those go to the speakers."""
        groups = _Groups(self, labels)
        is_diffuse = groups.own_cosines() < _MIXTURE_COSINE * self.own_cosine
        is_mixture = (is_diffuse & (groups.weights >= _MIXTURE_LEAST_WEIGHT)) | _is_scattered(labels)
        is_mixture &= groups.weights < _MIXTURE_MOST_SHARE * groups.weights.sum()
        if not is_mixture.any() or (~is_mixture).sum() < least:
            return labels
        tracks = self.windows.tracks
        may_take = ~is_mixture & (tracks[:, None] == tracks[np.unique(labels, return_index=True)[1]])
        likeliest = np.where(may_take, self.likeness(labels), -np.inf).argmax(1)
        return np.unique(np.where(is_mixture[labels] & may_take.any(1), likeliest, labels), return_inverse=True)[1]

    def _part(self, inside: np.ndarray) -> "_State":
        whole = self.windows
        kept = inside[self.pairs].all(1)
        windows = Windows(whole.vectors[inside], whole.weights[inside], whole.tracks[inside], (), whole.stranger)
        return replace(
            self, windows=windows, pairs=(inside.cumsum() - 1)[self.pairs[kept]], evidence=self.evidence[kept]
        )


class _Groups:
    """Sums over each group's windows, from which the mean cosine within and between groups follows."""

    def __init__(self, state: _State, labels: np.ndarray) -> None:
        windows = state.windows
        self._state = state
        self._labels = labels
        roots = np.sqrt(windows.weights)
        self.roots = np.bincount(labels, roots)
        self.weights = np.bincount(labels, windows.weights)
        self._squares = np.bincount(labels, windows.weights**2)
        self.sums = np.zeros((len(self.roots), windows.vectors.shape[1]))
        np.add.at(self.sums, labels, windows.vectors * roots[:, None])
        self._weight = self.weights.sum()
        self._with_all = self.sums @ self.sums.sum(0) - windows.stranger * self.roots * self.roots.sum()

    def _likeness(self, rows: np.ndarray) -> np.ndarray:
        """Of these groups to all: 1 for one voice, and 0 for two that are only as alike as each is to the others."""
        stranger = self._state.windows.stranger
        totals = self.sums[rows] @ self.sums.T - stranger * np.outer(self.roots[rows], self.roots)
        between = totals / np.outer(self.weights[rows], self.weights)
        own = np.sqrt(self.own_cosines())
        within = np.outer(own[rows], own)
        with_others = self._with_all - np.square(self.sums).sum(1) + stranger * self.roots**2
        weights = self.weights[rows, None] + self.weights
        rest = (self._weight - weights).clip(min=0)
        shared = (with_others[rows, None] + with_others - 2 * totals) / (weights * (rest + _PRIOR_OTHERS))
        shared = np.minimum(shared, _MOST_SHARED * within)
        return (between - shared) / (within - shared)

    def own_cosines(self) -> np.ndarray:
        """A group with few pairs of windows takes the recording's."""
        stranger = self._state.windows.stranger
        usual = self._state.own_cosine
        totals = np.square(self.sums).sum(1) - self.weights - stranger * (self.roots**2 - self.weights)
        means = (totals + _PRIOR_PAIRS * usual) / (self.weights**2 - self._squares + _PRIOR_PAIRS)
        return means.clip(min=usual / 2)

    def merged(self, cost: Callable[[np.ndarray, np.ndarray], np.ndarray], least: int) -> np.ndarray:
        """The labels after joining the cheapest pair while one has a finite cost, and more than `least` are left."""
        state = self._state
        count = len(self.weights)
        tracks = np.zeros(count, int)
        tracks[self._labels] = state.windows.tracks
        evidence = np.zeros((count, count, 2))
        for first, second in (self._labels[state.pairs].T, self._labels[state.pairs].T[::-1]):
            np.add.at(evidence, (first, second), np.stack([state.evidence, np.abs(state.evidence)], 1))
        into = np.arange(count)

        def costs_of(rows: np.ndarray) -> np.ndarray:
            sizes = 1 / (1 / self.weights[rows, None] + 1 / self.weights)
            # Large groups have some links by chance, from windows that hold a change of speaker.
            agreement = evidence[rows, :, 0] / (evidence[rows, :, 1] + 1 + sizes)
            costs = cost(self._likeness(rows) + _LINK_WEIGHT * agreement, sizes)
            return np.where((tracks[rows, None] == tracks) & (np.arange(count) != rows[:, None]), costs, np.inf)

        costs = costs_of(np.arange(count))
        for _ in range(count - least):
            kept, gone = divmod(int(costs.argmin()), count)
            if costs[kept, gone] == np.inf:
                break
            for table in (
                self.sums,
                self.roots,
                self.weights,
                self._squares,
                self._with_all,
                evidence,
                evidence.swapaxes(0, 1),
            ):
                table[kept] += table[gone]
            tracks[gone] = -1
            into[into == gone] = kept
            costs[kept] = costs[:, kept] = costs_of(np.array([kept]))[0]
            costs[gone] = costs[:, gone] = np.inf
        return np.unique(into, return_inverse=True)[1][self._labels]
