"""A linear map after the embedding, its strength chosen on held-out speakers, and what the whole fit is worth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wavesmith.metrics.calibration import fit_logistic
from wavesmith.metrics.verification import error_intervals, error_rates, share_improved
from wavesmith.tasks.speaker.calibration.fitting import fit_odds
from wavesmith.tasks.speaker.calibration.sample import Sample
from wavesmith.tasks.speaker.scoring import cosine_scores, unit_length

SHRINKAGES = (30.0, 10.0, 3.0, 1.0, 0.3)
LEAST_SPEAKERS = 4
LEAST_SPEAKERS_TO_ADAPT = 12
"""Both count those who have target trials."""
_FOLDS = 4
_LEAST_GAIN = 0.1
"""Of Cllr, and of the EER. Another draw of speakers gives or takes nearly as much."""
_LEAST_SHARE_IMPROVED = 0.95
"""Of the draws of speakers, those in which the EER must fall."""


@dataclass(frozen=True)
class Adaptation:
    shrinkage: float | None
    """None leaves the embedding as it is."""
    matrix: np.ndarray | None
    trials: np.ndarray
    scores: np.ndarray
    """Of those trials, each by a map that was fitted without its speakers."""


def whitening(vectors: np.ndarray, speakers: np.ndarray, shrinkages: tuple[float, ...]) -> list[np.ndarray]:
    """Within-class covariance normalisation (WCCN). The direction that all vectors share is a nuisance too, which
    does the work of centring in a map that can be folded into the model's own."""
    numbers = np.unique(speakers, return_inverse=True)[1]
    sums = np.zeros((numbers.max() + 1, vectors.shape[1]))
    np.add.at(sums, numbers, vectors)
    means = sums / np.bincount(numbers)[:, None]
    within = vectors - means[numbers]
    covariance = within.T @ within / len(vectors)
    unit = np.trace(covariance) / len(covariance) + 1e-12
    variances, axes = np.linalg.eigh(covariance + np.outer(means.mean(0), means.mean(0)))
    scales = [(1 + variances.clip(min=0) / unit / shrinkage) ** -0.5 for shrinkage in shrinkages]
    return [((axes * scale) @ axes.T).astype(np.float32) for scale in scales]


def adapt(sample: Sample, vectors: np.ndarray, speakers: np.ndarray, may_adapt: bool) -> Adaptation:
    """From these `speakers` alone. `vectors` are those of the sample's items."""
    trials = _trials_among(sample, speakers)
    unchanged = Adaptation(None, None, trials, cosine_scores(vectors, sample.pairs[trials]))
    if not may_adapt:
        return unchanged
    held_trials = []
    held_scores = []
    for held in _folds(sample, speakers):
        held_trials.append(_trials_among(sample, held))
        matrices = _fitted(sample, vectors, np.setdiff1d(speakers, held), SHRINKAGES)
        held_scores.append([_scores(sample, vectors, held_trials[-1], matrix) for matrix in (None, *matrices)])
    trials = np.concatenate(held_trials)
    scores = np.concatenate(held_scores, axis=1)
    costs = np.array([fit_logistic(row, sample.is_target[trials])[2] for row in scores])
    chosen = int(costs.argmin())
    if costs[chosen] > costs[0] * (1 - _LEAST_GAIN):
        return unchanged
    sides = sample.speakers[sample.pairs[trials]]
    if share_improved(scores[0], scores[chosen], sample.is_target[trials], sides) < _LEAST_SHARE_IMPROVED:
        return unchanged
    shrinkage = SHRINKAGES[chosen - 1]
    return Adaptation(shrinkage, _fitted(sample, vectors, speakers, (shrinkage,))[0], trials, scores[chosen])


def adapted_where_it_helps(sample: Sample, vectors: np.ndarray, may_adapt: bool) -> tuple[Adaptation, dict[str, Any]]:
    """The adaptation for all speakers, and its figures. A map stays only if it lowers the EER that is reported."""
    speakers = np.unique(sample.speakers)
    chosen = adapt(sample, vectors, speakers, may_adapt)
    if chosen.matrix is not None:
        figures = cross_validated(sample, vectors, may_adapt=True)
        if figures["eer"] < figures["eer_before"] * (1 - _LEAST_GAIN):
            return chosen, figures
    return adapt(sample, vectors, speakers, may_adapt=False), cross_validated(sample, vectors, may_adapt=False)


def cross_validated(sample: Sample, vectors: np.ndarray, may_adapt: bool) -> dict[str, Any]:
    """Figures of whole clips. Each fold's speakers have no part in its choice, its map or its probabilities."""
    speakers = np.unique(sample.speakers)
    folds = []
    for held in _folds(sample, speakers):
        adaptation = adapt(sample, vectors, np.setdiff1d(speakers, held), may_adapt)
        trials = _trials_among(sample, held)
        trials = trials[sample.is_whole[trials]]
        scores = _scores(sample, vectors, trials, adaptation.matrix)
        odds = fit_odds(sample, adaptation.trials, adaptation.scores)
        folds.append((trials, scores, odds.probabilities(scores, sample.seconds[sample.pairs[trials]])))
    trials, scores, probabilities = map(np.concatenate, zip(*folds, strict=True))
    is_target = sample.is_target[trials]
    before = _scores(sample, vectors, trials, None)
    sides = sample.speakers[sample.pairs[trials]]
    return {
        "eer": error_rates(scores, is_target).eer,
        "eer_interval": error_intervals(scores, is_target, sides)[0],
        "eer_before": error_rates(before, is_target).eer,
        "cllr": float(-(np.log2(probabilities[is_target]).mean() + np.log2(1 - probabilities[~is_target]).mean()) / 2),
        "trials": len(trials),
        "target_trials": int(is_target.sum()),
        "folds": len(folds),
    }


def speakers_with_targets(sample: Sample) -> np.ndarray:
    return np.unique(sample.speakers[sample.pairs[sample.is_target, 0]])


def _folds(sample: Sample, speakers: np.ndarray) -> list[np.ndarray]:
    """Those with target trials are dealt evenly."""
    shuffled = np.random.default_rng(0).permutation(speakers)
    has_targets = np.isin(shuffled, speakers_with_targets(sample))
    dealt = np.append(shuffled[has_targets], shuffled[~has_targets])
    count = min(_FOLDS, len(speakers) // 2)
    return [dealt[fold::count] for fold in range(count)]


def _trials_among(sample: Sample, speakers: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isin(sample.speakers, speakers)[sample.pairs].all(1))


def _fitted(
    sample: Sample, vectors: np.ndarray, speakers: np.ndarray, shrinkages: tuple[float, ...]
) -> list[np.ndarray]:
    items = np.isin(sample.speakers, speakers)
    return whitening(vectors[items], sample.speakers[items], shrinkages)


def _scores(sample: Sample, vectors: np.ndarray, trials: np.ndarray, matrix: np.ndarray | None) -> np.ndarray:
    return cosine_scores(vectors if matrix is None else unit_length(vectors @ matrix), sample.pairs[trials])
