"""Error rates of a verifier, and their uncertainty."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

TARGET_PRIOR = 0.01
"""For minDCF, with equal costs, as in VoxCeleb's evaluations."""
_MOST_CUTS = 50_000


class ErrorRates(NamedTuple):
    eer: float
    min_dcf: float
    threshold: float
    """The score at which misses and false accepts are equally likely."""


class RankedTrials:
    """Trials sorted once, so that they can be weighed many times."""

    def __init__(self, scores: np.ndarray, is_target: np.ndarray, most_cuts: int | None = None) -> None:
        order = np.argsort(scores)
        ranked = scores[order].astype(np.float64)
        hits = is_target[order]
        self.targets = order[hits]
        self.others = order[~hits]
        # A threshold can only fall between different scores. Cut k rejects the k lowest trials.
        inner = np.flatnonzero(np.diff(ranked))[:: len(ranked) // most_cuts + 1 if most_cuts else 1] + 1
        cuts = np.concatenate([[0], inner, [len(ranked)]])
        bounded = np.concatenate([ranked[:1], ranked, ranked[-1:]])
        self.thresholds = (bounded[cuts] + bounded[cuts + 1]) / 2
        rejected_targets = np.append(0, np.cumsum(hits))[cuts]
        self._rejected = (rejected_targets, cuts - rejected_targets)

    def curve(self, weights: Sequence[np.ndarray] = ()) -> tuple[np.ndarray, np.ndarray]:
        """The rates of misses and of false accepts at each cut. Weights are for `targets` and for `others`."""
        sums = [
            np.append(0, np.cumsum(weight))[counts] for weight, counts in zip(weights, self._rejected, strict=False)
        ]
        targets, others = sums or self._rejected
        with np.errstate(invalid="ignore"):
            return targets / targets[-1], 1 - others / others[-1]

    def rates(self, weights: Sequence[np.ndarray] = ()) -> ErrorRates | None:
        """None if the weights leave out one of the two kinds of trial."""
        misses, false_accepts = self.curve(weights)
        if np.isnan(misses[0] + false_accepts[0]):
            return None
        gap = misses - false_accepts
        costs = misses + false_accepts * (1 - TARGET_PRIOR) / TARGET_PRIOR
        eer = np.interp(0, gap, misses)
        threshold = np.interp(0, gap, self.thresholds)
        return ErrorRates(float(eer), float(costs.min()), float(threshold))


def error_rates(scores: np.ndarray, is_target: np.ndarray) -> ErrorRates:
    rates = RankedTrials(scores, is_target).rates()
    if rates is None:
        raise ValueError("error rates need both target and non-target trials")
    return rates


def error_intervals(scores: np.ndarray, is_target: np.ndarray, speakers: np.ndarray) -> tuple[list[float], list[float]]:
    """95% intervals of EER and minDCF. `speakers` is (trials, 2), numbering the speaker of each side.

    Trials that share a speaker are not independent, so speakers are resampled, not trials.
    """
    results = _resampled(scores, is_target, speakers, 1000 if len(scores) <= 200_000 else 200)
    if not results:
        return [0.0, 1.0], [0.0, 1.0]
    eer, min_dcf = np.quantile(results, [0.025, 0.975], axis=0).T.tolist()
    # Resampling cannot invent errors that it never saw: with none in n trials, the rate may still be 3/n.
    unseen = min(1.0, 3 / min(int(is_target.sum()), int((~is_target).sum())))
    return [eer[0], max(eer[1], min(unseen, 0.5))], [min_dcf[0], max(min_dcf[1], unseen)]


def share_improved(before: np.ndarray, after: np.ndarray, is_target: np.ndarray, speakers: np.ndarray) -> float:
    """Of paired draws of speakers, those in which the scores `after` have the lower EER."""
    first, second = (_resampled(scores, is_target, speakers, 200) for scores in (before, after))
    return sum(new[0] < old[0] for old, new in zip(first, second, strict=True)) / max(len(first), 1)


def _resampled(
    scores: np.ndarray, is_target: np.ndarray, speakers: np.ndarray, draws: int
) -> list[tuple[float, float]]:
    """EER and minDCF for each draw of speakers that has both kinds of trial. The draws are always the same."""
    ranked = RankedTrials(scores, is_target, _MOST_CUTS)
    random = np.random.default_rng(0)
    count = speakers.max() + 1
    first, second = speakers.T
    second = np.where(first == second, count, second)  # a speaker drawn twice has twice the target trials
    sides = [(first[kind], second[kind]) for kind in (ranked.targets, ranked.others)]
    results = []
    for _ in range(draws):
        drawn = np.append(np.bincount(random.integers(count, size=count), minlength=count), 1)
        if rates := ranked.rates([drawn.take(one) * drawn.take(other) for one, other in sides]):
            results.append(rates[:2])
    return results
