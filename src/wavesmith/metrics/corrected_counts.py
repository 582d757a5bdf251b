"""How many of the detections in each group, such as a site and an hour, are right.

A sample has few rows of any one group, so a model shares it out: the log-odds that a row is right are a curve over its
rank, plus an offset for its group. The sample also says how much the offsets vary, as when rain fools a detector at one
site. Missed events are not estimated.
"""

from typing import NamedTuple

import numpy as np
import scipy

from wavesmith.metrics.reviewed_sample import ReviewedSample

_BANDS = 50
_DRAWS = 400
_CURVE_SPREADS = np.array([3.0, 2.0, 0.5])
"""The prior's standard deviations for the curve's level, slope and bend."""
_OFFSETS = np.linspace(-10, 10, 81)
_OFFSET_SPREADS = np.array([0.25, 0.5, 1, 2, 4])


class Count(NamedTuple):
    estimate: float
    low: float
    """The 95% interval. Its low end takes unsure rows as wrong, and its high end as right."""
    high: float


def corrected_counts(sample: ReviewedSample, groups: np.ndarray, label: str = "") -> dict[int, Count]:
    """For each group that has rows of this label. `groups` has a number for each row, and -1 for one that is left out.

    A group is missing if it has unreviewed rows and the label has no sample.
    """
    own = sample.labels == label
    numbers, members = np.unique(groups[own], return_inverse=True)
    yes = sample.is_yes[own]
    no = sample.is_no[own]
    is_open = ~sample.is_answered[own]
    is_sampled = sample.chances[own] > 0
    bands = ((sample.ranks[own] / (own.sum() + 1)) ** 0.5 * _BANDS).astype(int)

    def tally(rows: np.ndarray) -> np.ndarray:
        """(groups, bands)"""
        places = members[rows] * _BANDS + bands[rows]
        return np.bincount(places, minlength=len(numbers) * _BANDS).reshape(-1, _BANDS)

    def drawn(right: np.ndarray, wrong: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        known = tally(right & ~unknown).sum(1, keepdims=True)
        return known + _right_among(tally(unknown), tally(right & is_sampled), tally(wrong & is_sampled))

    likely = fewest = most = drawn(yes, no, ~yes & ~no)
    if (~yes & ~no & (is_sampled | ~is_open)).any():
        fewest = drawn(yes, ~yes, is_open)
        most = drawn(~no, no, is_open)
    estimates = likely.mean(1)
    lows = np.minimum(np.quantile(fewest, 0.02, axis=1, method="lower"), estimates)
    highs = np.maximum(np.quantile(most, 0.98, axis=1, method="higher"), estimates)
    is_known = (numbers >= 0) & ((is_sampled & (yes | no)).any() | ~tally(~yes & ~no).any(1))
    counts = map(Count._make, np.column_stack([estimates, lows, highs])[is_known].tolist())
    return dict(zip(numbers[is_known].tolist(), counts, strict=True))


def _right_among(unknown: np.ndarray, right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """(groups, draws), from counts of shape (groups, bands): the rows to predict, and the sample's answers."""
    random = np.random.default_rng(0)
    curve, curves = _curves(right.sum(0), wrong.sum(0), random)
    odds = curve[:, None] + _OFFSETS
    fits = right @ scipy.special.log_expit(odds) + wrong @ scipy.special.log_expit(-odds)
    priors = scipy.special.log_softmax(-0.5 * (_OFFSETS / _OFFSET_SPREADS[:, None]) ** 2, axis=1)
    evidence = scipy.special.logsumexp(fits[:, None] + priors, axis=2)
    spreads = scipy.special.softmax(evidence.sum(0))
    counts = np.zeros((len(unknown), _DRAWS), int)
    for group in np.flatnonzero(unknown.any(1)):
        chances = spreads @ scipy.special.softmax(fits[group] + priors, axis=1)
        offsets = random.choice(_OFFSETS, (_DRAWS, 1), p=chances)
        bands = np.flatnonzero(unknown[group])
        counts[group] = random.binomial(unknown[group, bands], scipy.special.expit(curves[:, bands] + offsets)).sum(1)
    return counts


def _curves(right: np.ndarray, wrong: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each band's log-odds by logistic regression, and (draws, bands) from Laplace's approximation to its posterior."""
    place = scipy.special.ndtri(((np.arange(_BANDS) + 0.5) / _BANDS) ** 2) + 0.5
    terms = np.column_stack([np.ones(_BANDS), place, place**2 - 1])

    def loss(weights: np.ndarray) -> float:
        odds = terms @ weights
        fit = right @ scipy.special.log_expit(odds) + wrong @ scipy.special.log_expit(-odds)
        return float(np.square(weights / _CURVE_SPREADS).sum() / 2 - fit)

    best = scipy.optimize.minimize(loss, np.zeros(len(_CURVE_SPREADS))).x
    shares = scipy.special.expit(terms @ best)
    curvature = terms.T * ((right + wrong) * shares * (1 - shares)) @ terms + np.diag(_CURVE_SPREADS**-2)
    return terms @ best, random.multivariate_normal(best, np.linalg.inv(curvature), _DRAWS) @ terms.T
