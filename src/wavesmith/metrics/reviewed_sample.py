"""The precision of a table of detections, from a random sample of its rows that someone has reviewed.

Each label is sampled by itself. A row's chance falls with the square root of its rank, so the best scores, among which
a threshold usually lies, get more of the sample. Estimates weight each row by the inverse of its chance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

Scores = Sequence[float] | np.ndarray
Labels = Sequence[str] | np.ndarray | None

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_LEAST_ANSWERED = 0.8
"""An unfinished sample ends at the last answer up to which this share of its rows have one."""


class Precision(NamedTuple):
    """Of the rows that score at least `threshold`."""

    threshold: float
    rows: int
    sampled: int
    """How many of them are in the reviewed sample."""
    unsure: int
    """How many of those were marked unsure, or skipped."""
    precision: float | None
    """None if no sampled row was marked yes or no."""
    low: float
    """The 95% interval. Its low end takes unsure rows as wrong, and its high end as right."""
    high: float


def draw_sample(scores: Scores, size: int, labels: Labels = None, seed: int = 0) -> list[int]:
    """Row numbers, in the order in which to review them. A larger sample begins with the smaller one.

    The first rows of a sample are a sample too, and so are its rows of one label. Where a table has no scores, give
    each row the same one.
    """
    scores = np.asarray(scores, float)
    names = _names(labels, len(scores))
    # Steps of the golden ratio spread the draws more evenly over the ranks than independent numbers would.
    draws = np.empty(len(scores))
    start = np.random.default_rng(seed).random()
    draws[np.lexsort((-scores, names))] = (start + _GOLDEN_RATIO * np.arange(len(scores))) % 1
    return np.argsort(draws * np.sqrt(_ranks(scores, names)), kind="stable")[:size].tolist()


class ReviewedSample:
    """`scores`, `verdicts` and `labels` have an entry for every row of the table. `drawn` is from `draw_sample`.

    A verdict is yes, no, unsure or None. A row that was given another label is a no for the label that it had. A
    verdict outside the sample, as from the top of the list, counts for its own row and says nothing of any other.
    """

    def __init__(
        self, scores: Scores, verdicts: Sequence[str | None], drawn: Sequence[int], labels: Labels = None
    ) -> None:
        self.scores = np.asarray(scores, float)
        self.labels = _names(labels, len(self.scores))
        self.ranks = _ranks(self.scores, self.labels)
        answers = np.array([verdict or "" for verdict in verdicts], str)
        self.is_yes = answers == "yes"
        self.is_no = answers == "no"
        self.is_answered = answers != ""
        self.chances = np.zeros(len(self.scores))
        """Each sampled row's chance of having been drawn. It is 0 for the other rows."""
        order = np.array(list(dict.fromkeys(drawn)), int)
        for label in np.unique(self.labels[order]):
            rows = _finished_part(order[self.labels[order] == label], self.is_answered)
            weights = self.ranks**-0.5
            self.chances[rows] = (weights[rows] * _scale(weights[self.labels == label], len(rows))).clip(max=1)

    @property
    def size(self) -> int:
        """The rows of the sample that count so far."""
        return int(np.count_nonzero(self.chances))

    def precision(self, threshold: float = -np.inf, label: str | None = None) -> Precision:
        """Of one label, or of all. A label that has no sampled row could be all right or all wrong."""
        chosen = self._rows_of(label) & (self.scores >= threshold)
        count = int(chosen.sum())
        rows = np.flatnonzero(chosen & (self.chances > 0))
        yes = self.is_yes[rows]
        no = self.is_no[rows]
        least = self.is_yes[chosen].sum() / max(count, 1)
        most = 1 - self.is_no[chosen].sum() / max(count, 1)
        estimate = None
        low = 0.0
        high = 1.0
        if (yes | no).any():
            # The sampled rows are known, so only the others are estimated. Each sampled row stands for so many of them.
            weights = (1 / self.chances[rows] - 1).clip(min=1e-9)
            rest = count - len(rows)
            share = weights @ yes / (weights @ (yes | no))
            estimate = float(np.clip((yes.sum() + (count - (yes | no).sum()) * share) / count, least, most))
            effective = 1 / (weights @ weights / weights.sum() ** 2 + 1 / max(rest, 1))
            covered = rest - np.isin(self.labels[chosen], self.labels[self.chances > 0], invert=True).sum()
            low = (yes.sum() + np.floor(covered * _lower_bound(weights @ yes / weights.sum(), effective))) / count
            high = 1 - (no.sum() + np.floor(covered * _lower_bound(weights @ no / weights.sum(), effective))) / count
        elif count and (self.is_yes | self.is_no)[chosen].all():
            estimate = float(least)
        low, high = np.clip([low, high], least, max(least, most)).tolist()
        lowest = float(self.scores[chosen].min()) if count else threshold
        return Precision(lowest, count, len(rows), int((~yes & ~no).sum()), estimate, low, high)

    def by_threshold(self, label: str | None = None, most: int = 100) -> list[Precision]:
        """At the scores of the sampled rows, from the highest down, and last for all the rows."""
        own = self._rows_of(label)
        sampled = own & (self.chances > 0)
        if not sampled.any():
            return []
        thresholds = np.unique([*self.scores[sampled], self.scores[own].min()])
        places = np.linspace(0, len(thresholds) - 1, min(most, len(thresholds))).round().astype(int)
        return [self.precision(threshold, label) for threshold in thresholds[places][::-1]]

    def threshold_for(self, precision: float, label: str | None = None) -> Precision | None:
        """The lowest threshold whose whole interval reaches this precision. None if the sample shows none that does."""
        reached = [point for point in self.by_threshold(label) if point.low >= precision]
        return reached[-1] if reached else None

    def _rows_of(self, label: str | None) -> np.ndarray:
        return np.ones(len(self.scores), bool) if label is None else self.labels == label


def _names(labels: Labels, count: int) -> np.ndarray:
    return np.full(count, "") if labels is None else np.asarray(labels, str)


def _ranks(scores: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Within each label, from 1 for the best. Equal scores share a rank, so the order of the rows does not matter."""
    ranks = np.empty(len(scores))
    for name in np.unique(names):
        own = names == name
        _, places, counts = np.unique(-scores[own], return_inverse=True, return_counts=True)
        ranks[own] = (counts.cumsum() - (counts - 1) / 2)[places]
    return ranks


def _finished_part(order: np.ndarray, is_answered: np.ndarray) -> np.ndarray:
    """Rows that were skipped within it stay, as unsure: people skip the hard ones."""
    answered = is_answered[order]
    ends = np.flatnonzero(answered & (answered.cumsum() >= _LEAST_ANSWERED * np.arange(1, len(order) + 1)))
    return order[: ends.max(initial=-1) + 1]


def _scale(weights: np.ndarray, size: int) -> float:
    """The factor that turns weights into chances which, cut off at 1, add up to `size`."""
    rising = np.sort(weights)
    certain = np.arange(len(rising))
    return float(((size - certain) / rising.cumsum()[::-1]).max())


def _lower_bound(share: float, count: float) -> float:
    """Clopper and Pearson's, with an effective count, as Korn and Graubard (1998) advise for weighted samples."""
    if share <= 0:
        return 0.0
    return float(scipy.special.betaincinv(share * count, max(1 - share, 0) * count + 1, 0.025))
