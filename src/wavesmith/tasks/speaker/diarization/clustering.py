"""Grouping windows by voice, with no threshold that belongs to one model.

Every squared distance is divided by the spread of one voice in this recording, which is measured between windows that
are near in time. Two groups are one speaker while their means differ by no more than a voice drifts, plus what chance
gives groups of their size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavesmith.tasks.speaker.diarization.speech import Link

_NEIGHBOURS = 3
_DRIFT = 0.6
_CHANCE = 1.5
_LINK_WEIGHT = 0.5
_LINK_PULL = 0.2
_BLOCK_GROUPS = 400
_BLOCK_REDUCTION = 4
_ROUNDS = 3
_POWER = 1.0


@dataclass(frozen=True)
class Windows:
    vectors: np.ndarray
    weights: np.ndarray
    """Their lengths, as shares of a whole window."""
    tracks: np.ndarray
    """Windows of different tracks are never one speaker. Within a track they are in order of time."""
    links: Sequence[Link]


def cluster(windows: Windows, least: int = 1, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each window's speaker, and the (windows, speakers) squared distances to the speakers' means."""
    weights = windows.weights**_POWER
    points = (windows.vectors - windows.vectors.mean(0)) / np.sqrt(_spread(windows.vectors, weights))
    links = np.reshape(windows.links, (-1, 3))
    state = _State(points, weights, windows.tracks, links[:, :2].astype(int), links[:, 2])
    labels = np.arange(len(points))
    while labels.max() >= max(_BLOCK_GROUPS, least * _BLOCK_REDUCTION * 2):
        fewer = state.merged_in_blocks(labels)
        if fewer.max() == labels.max():
            break
        labels = fewer
    for _ in range(_ROUNDS):
        labels = state.reassigned(state.merged(labels, np.arange(labels.max() + 1), least, most or len(points)))
    return labels, state.distances(labels)


def _spread(vectors: np.ndarray, weights: np.ndarray) -> float:
    """The variance of whole windows of one voice. A window's closest neighbour in time is taken to be that voice."""
    nearest = np.full(len(vectors), np.inf)
    for step in range(1, min(_NEIGHBOURS + 1, len(vectors))):
        variances = np.square(vectors[step:] - vectors[:-step]).sum(1) / (1 / weights[step:] + 1 / weights[:-step])
        nearest[step:] = np.minimum(nearest[step:], variances)
        nearest[:-step] = np.minimum(nearest[:-step], variances)
    return float(np.clip(np.median(nearest), 1e-6, 1e6))


@dataclass(frozen=True)
class _State:
    points: np.ndarray
    weights: np.ndarray
    tracks: np.ndarray
    pairs: np.ndarray
    evidence: np.ndarray

    def means(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each group's mean, weight and track."""
        sizes = np.bincount(labels, self.weights)
        sums = np.zeros((len(sizes), self.points.shape[1]))
        np.add.at(sums, labels, self.points * self.weights[:, None])
        tracks = np.zeros(len(sizes), int)
        tracks[labels] = self.tracks
        return sums / sizes[:, None], sizes, tracks

    def distances(self, labels: np.ndarray) -> np.ndarray:
        return _squared_distances(self.points, self.means(labels)[0])

    def merged_in_blocks(self, labels: np.ndarray) -> np.ndarray:
        """A block at a time, so that the work is in proportion to the length."""
        merged = labels.copy()
        for groups in np.array_split(np.arange(labels.max() + 1), labels.max() // _BLOCK_GROUPS + 1):
            inside = (labels >= groups[0]) & (labels <= groups[-1])
            count = -(-len(groups) // _BLOCK_REDUCTION)
            part = self.part(inside)
            merged[inside] = groups[0] + part.merged(labels[inside] - groups[0], groups - groups[0], count, count)
        return np.unique(merged, return_inverse=True)[1]

    def part(self, inside: np.ndarray) -> "_State":
        kept = inside[self.pairs].all(1)
        pairs = (inside.cumsum() - 1)[self.pairs[kept]]
        return _State(self.points[inside], self.weights[inside], self.tracks[inside], pairs, self.evidence[kept])

    def merged(self, labels: np.ndarray, groups: np.ndarray, least: int, most: int) -> np.ndarray:
        means, sizes, tracks = self.means(labels)
        evidence = np.zeros((len(sizes), len(sizes), 2))
        for first, second in (labels[self.pairs].T, labels[self.pairs].T[::-1]):
            np.add.at(evidence, (first, second), np.stack([self.evidence, np.abs(self.evidence)], 1))

        def costs_of(rows: np.ndarray) -> np.ndarray:
            allowed = _DRIFT + _CHANCE * (1 / sizes[rows, None] + 1 / sizes)
            agreement = evidence[rows, :, 0] / (evidence[rows, :, 1] + 1)
            costs = _squared_distances(means[rows], means) / allowed * np.exp(-_LINK_WEIGHT * agreement)
            return np.where((tracks[rows, None] == tracks) & (groups != rows[:, None]), costs, np.inf)

        costs = costs_of(groups)
        into = groups.copy()
        for count in range(len(groups), least, -1):
            kept, gone = divmod(int(costs.argmin()), len(groups))
            if costs[kept, gone] == np.inf or (costs[kept, gone] > 1 and count <= most):
                break
            means[kept] = np.average(means[[kept, gone]], 0, sizes[[kept, gone]])
            sizes[kept] += sizes[gone]
            evidence[kept] += evidence[gone]
            evidence[:, kept] += evidence[:, gone]
            tracks[gone] = -1
            into[into == gone] = kept
            costs[kept] = costs[:, kept] = costs_of(np.array([kept]))[0]
            costs[gone] = costs[:, gone] = np.inf
        return np.unique(into, return_inverse=True)[1][labels]

    def reassigned(self, labels: np.ndarray) -> np.ndarray:
        """Each window goes to the nearest speaker, drawn by its links. No speaker is left without one."""
        means, _, tracks = self.means(labels)
        costs = _squared_distances(self.points, means) * self.weights[:, None]
        for here, there in (self.pairs.T, self.pairs.T[::-1]):
            np.subtract.at(costs, (here, labels[there]), _LINK_PULL * self.evidence)
        moved = np.where(self.tracks[:, None] == tracks, costs, np.inf).argmin(1)
        return moved if len(np.unique(moved)) == len(means) else labels


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (np.square(first).sum(1)[:, None] + np.square(second).sum(1) - 2 * first @ second.T).clip(min=0)
