"""Linking the speakers of many recordings into clusters of one voice, by average linkage among close pairs.

The likeness that is needed rises with the number of people, and with how alike this model finds strangers.
"""

import heapq
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from wavesmith.apps.recurring.likeness import Space
from wavesmith.apps.recurring.neighbours import close_pairs
from wavesmith.apps.recurring.profiles import Profiles
from wavesmith.tasks.speaker.scoring import unit_length

NEW = -1
_ROUGH_LIKENESS = 0.6
_FITS = 3
_LEAST_SHARE_OF_OWN = 0.4
"""Of the likeness that people usually have to themselves. It decides where a model leaves strangers far behind."""
_MOST_SAMPLED = 2000
_SCRAP_RELIABILITY = 0.7
_SCRAP_GAIN = 1.5
"""A speaker of only a few seconds is often a piece of another in the same recording."""
_TOGETHER_GAIN = 0.9
"""Otherwise two speakers of one recording need more. They share a room, and diarization has told them apart."""
_TIE = 0.005
"""Pairs this close may go in either order. Otherwise those of a presenter would be queued again without end."""
_PAIRS_AT_ONCE = 20_000


def link(profiles: Profiles, clusters: np.ndarray) -> np.ndarray:
    """Each row's cluster. A row that is not NEW keeps its own, and two such clusters are never joined."""
    clusters = clusters.copy()
    rows = np.flatnonzero(profiles.windows)
    if len(rows):
        heard = profiles if len(rows) == len(clusters) else profiles.of_rows(rows)
        space, least = _fitted(heard)
        linker = _Linker(space, heard.recordings, clusters[rows])
        linker.merge_above(least)
        clusters[rows] = linker.clusters(clusters.max() + 1)
    is_unheard = clusters == NEW
    clusters[is_unheard] = clusters.max(initial=NEW) + 1 + np.arange(is_unheard.sum())
    return clusters


def _fitted(profiles: Profiles) -> tuple[Space, float]:
    """And the least likeness. Both need to know who is who in a sample, which in turn needs them.

    Without that, a presenter who is in every recording would pass for a crowd of strangers who sound alike.
    """
    whole = Space.of(profiles)
    count = len(profiles.windows)
    rows = np.random.default_rng(0).permutation(count)[:_MOST_SAMPLED]
    plain = whole.of_rows(rows)
    sample = plain
    least = _ROUGH_LIKENESS
    for _ in range(_FITS):
        linker = _Linker(sample, profiles.recordings[rows], np.full(len(rows), NEW))
        linker.merge_above(least)
        people = linker.clusters(0)
        sample = plain.whitened(plain, people)
        least = _least_likeness(sample, people, count)
    return whole.whitened(plain, people), least


def _least_likeness(sample: Space, people: np.ndarray, count: int) -> float:
    _, firsts, sizes = np.unique(people, return_index=True, return_counts=True)
    lasts = len(people) - 1 - np.unique(people[::-1], return_index=True)[1]
    owns = sample.likenesses(np.stack([firsts, lasts], 1)[sizes > 1])
    # Those heard once in the sample stand for as many again in each such share of the rest.
    unsampled = (sizes == 1).sum() * (count / len(people) - 1)
    beyond = sample.of_rows(firsts).beyond_strangers(len(firsts) + unsampled)
    return max(beyond, _LEAST_SHARE_OF_OWN * float(np.median(owns) if len(owns) else 1))


def halves(profiles: Profiles) -> np.ndarray:
    """Whether each of two or more rows is in the lesser of the two groups that differ most."""
    units = unit_length(profiles.vectors)
    centred = units - units.mean(0)
    places = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    order = np.argsort(places, kind="stable")
    sizes = np.arange(1, len(order))
    cut = (places[order].cumsum()[:-1] ** 2 / (sizes * sizes[::-1])).argmax() + 1
    is_low = np.isin(np.arange(len(order)), order[:cut])
    return is_low if profiles.windows[is_low].sum() <= profiles.windows[~is_low].sum() else ~is_low


class _Waiting:
    """Pairs of groups that have become less alike than their turn needed. Each waits once, however often it is met."""

    def __init__(self) -> None:
        self.pairs: set[tuple[int, int]] = set()
        self._heap: list[tuple[float, int, int]] = []

    def add(self, one: int, other: int, score: float) -> None:
        self.pairs.add((one, other))
        heapq.heappush(self._heap, (-score, one, other))

    def among(self, pairs: list[list[int]], scores: list[float]) -> Iterator[tuple[int, int, float]]:
        """Those pairs, whose scores fall, with each one that waits put in its place."""
        for (one, other), score in zip(pairs, scores, strict=True):
            yield from self._down_to(score)
            yield one, other, score
        yield from self._down_to(-np.inf)

    def _down_to(self, score: float) -> Iterator[tuple[int, int, float]]:
        while self._heap and -self._heap[0][0] > score:
            negated, one, other = heapq.heappop(self._heap)
            self.pairs.remove((one, other))
            yield one, other, -negated


class _Linker:
    """A group is held as weighted means, from which its rows' mean likeness to another's follows in one product."""

    def __init__(self, space: Space, recordings: np.ndarray, given: np.ndarray) -> None:
        keys = np.where(given == NEW, given.max() + 1 + np.arange(len(given)), given)
        _, firsts, self._groups = np.unique(keys, return_index=True, return_inverse=True)
        self._given = given[firsts]
        self._stranger = space.stranger
        self._weights = np.bincount(self._groups, space.reliabilities)
        factors = space.reliabilities / space.lengths() / self._weights[self._groups]
        self._offsets = np.bincount(self._groups, factors)
        shares = csr_array((factors.astype(np.float32), (self._groups, np.arange(len(given)))))
        self._means = shares @ space.vectors
        self._recordings: list[set[int]] = [set() for _ in firsts]
        for group, recording in zip(self._groups.tolist(), recordings.tolist(), strict=True):
            self._recordings[group].add(recording)
        self._into = list(range(len(firsts)))

    def clusters(self, first_free: int) -> np.ndarray:
        roots = np.array([self._root(group) for group in range(len(self._into))])
        numbers = first_free + np.unique(roots, return_inverse=True)[1]
        return np.where(self._given[roots] == NEW, numbers, self._given[roots])[self._groups]

    def merge_above(self, least: float) -> None:
        """Groups that have grown look for each other again, since their nearest may all have gone into them."""
        random = np.random.default_rng(0)
        groups = np.arange(len(self._into))
        is_asked = self._given == NEW
        first_weights = self._weights.copy()
        while is_asked.any():
            weights = self._weights.copy()
            self._merge_pairs(groups[close_pairs(unit_length(self._means[groups]), is_asked, random)], least)
            is_root = self._into == np.arange(len(self._into))
            groups = np.flatnonzero(is_root & ((self._weights > first_weights) | (self._given != NEW)))
            is_asked = self._weights[groups] > weights[groups]

    def _merge_pairs(self, pairs: np.ndarray, least: float) -> None:
        """The likeliest first. A pair's likeness is found again when its turn comes, as its groups may have grown."""
        parts = np.array_split(pairs, len(pairs) // _PAIRS_AT_ONCE + 1)
        products = [np.einsum("ij,ij->i", self._means[part[:, 0]], self._means[part[:, 1]]) for part in parts]
        scores = np.concatenate(products) - self._stranger * self._offsets[pairs].prod(1)
        has_scrap = self._weights[pairs].min(1) < _SCRAP_RELIABILITY
        near = np.flatnonzero(np.where(has_scrap, _SCRAP_GAIN, 1) * scores > least)
        order = near[np.argsort(-scores[near], kind="stable")]
        waiting = _Waiting()
        for one, other, level in waiting.among(pairs[order].tolist(), scores[order].tolist()):
            one, other = sorted((self._root(one), self._root(other)))
            if one == other or (one, other) in waiting.pairs or NEW not in (self._given[one], self._given[other]):
                continue
            score = self._likeness(one, other)
            if score > max(least, level - _TIE):
                self._merge(one, other)
            elif score > least:
                waiting.add(one, other, score)

    def _likeness(self, one: int, other: int) -> float:
        shared = self._stranger * self._offsets[one] * self._offsets[other]
        likeness = float(self._means[one] @ self._means[other] - shared)
        if self._recordings[one].isdisjoint(self._recordings[other]):
            return likeness
        is_scrap = min(self._weights[one], self._weights[other]) < _SCRAP_RELIABILITY
        return likeness * (_SCRAP_GAIN if is_scrap else _TOGETHER_GAIN)

    def _merge(self, one: int, other: int) -> None:
        gone, kept = sorted((one, other), key=lambda group: self._weights[group])
        self._weights[kept] += self._weights[gone]
        share = float(self._weights[gone] / self._weights[kept])
        for table in (self._means, self._offsets):
            table[kept] += share * (table[gone] - table[kept])
        self._given[kept] = max(self._given[kept], self._given[gone])
        self._recordings[kept] |= self._recordings[gone]
        self._into[gone] = kept

    def _root(self, group: int) -> int:
        while self._into[group] != group:
            self._into[group] = self._into[self._into[group]]
            group = self._into[group]
        return group
