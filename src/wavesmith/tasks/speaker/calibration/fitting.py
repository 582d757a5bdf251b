"""Fitting a calibration to the scores of a sample's trials."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from wavesmith.metrics.false_accepts import ScoreTail
from wavesmith.tasks.speaker.calibration.calibrated import Calibration, Odds, shortness
from wavesmith.tasks.speaker.calibration.conditions import Conditions
from wavesmith.tasks.speaker.calibration.sample import Sample

_MOST_TRIALS_A_KIND = 20_000
_TRIALS_A_SPEAKER_PAIR = 12
"""More trials of the same two people add next to nothing."""
_LEAST_FALSE_ACCEPTS = 3
_LINES_ALIKE = 1e-4
"""The pull of the two lines towards each other, divided among the speakers."""


def fit_calibration(sample: Sample, trials: np.ndarray, scores: np.ndarray) -> Calibration:
    """`trials` are places in the sample's, and `scores` theirs."""
    is_stranger = ~sample.is_target[trials]
    is_whole = sample.is_whole[trials]
    counts = _speaker_pairs(sample, trials[is_stranger & is_whole])
    clips = len(sample.crops)
    return Calibration(
        odds=fit_odds(sample, trials, scores),
        strangers=ScoreTail.of(scores[is_stranger & is_whole]),
        short_strangers=ScoreTail.of(scores[is_stranger & ~is_whole]),
        least_false_accept=_LEAST_FALSE_ACCEPTS / counts.clip(max=_TRIALS_A_SPEAKER_PAIR).sum(),
        speakers=sample.speakers.max() + 1,
        conditions=Conditions.of(sample.acoustics[:clips], sample.speakers[:clips]),
        short_conditions=Conditions.of(sample.acoustics, sample.speakers),
    )


def fit_odds(sample: Sample, trials: np.ndarray, scores: np.ndarray) -> Odds:
    """Logistic regression at even prior odds, with Platt's softened labels."""
    kinds = [np.flatnonzero(sample.is_target[trials] == kind) for kind in (True, False)]
    speaker_pairs = len(_speaker_pairs(sample, trials[kinds[1]]))
    targets, others = (rows[:: len(rows) // _MOST_TRIALS_A_KIND + 1] for rows in kinds)
    rows = np.concatenate([targets, others])
    pairs = sample.pairs[trials[rows]]
    shortest, longest = np.quantile(sample.seconds[np.unique(pairs)], [0.02, 0.9]).tolist()
    short = shortness(sample.seconds[pairs], (shortest, longest))
    inputs = np.stack([short * scores[rows], short, (1 - short) * scores[rows], 1 - short], axis=1)
    softening = 1 / (min(len(targets), len(others)) + 2)
    labels = np.repeat([1 - softening, softening], [len(targets), len(others)])
    weights = np.repeat([0.5 / len(targets), 0.5 / len(others)], [len(targets), len(others)])
    pull = _LINES_ALIKE / len(np.unique(sample.speakers[pairs]))

    def loss_and_gradient(lines: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ lines
        gap = lines[:2] - lines[2:]
        loss = -weights @ (labels * logits + log_expit(-logits)) + pull * gap @ gap / 2
        return loss, (weights * (expit(logits) - labels)) @ inputs + pull * np.append(gap, -gap)

    lines = minimize(loss_and_gradient, [1.0, 0.0] * 2, jac=True, bounds=[(0, None), (None, None)] * 2, tol=1e-10).x
    return Odds(
        short=tuple(lines[:2]), long=tuple(lines[2:]), seconds=(shortest, longest), doubt=1 / (2 * speaker_pairs + 2)
    )


def _speaker_pairs(sample: Sample, trials: np.ndarray) -> np.ndarray:
    """How many of the trials each pair of speakers has."""
    first, second = np.sort(sample.speakers[sample.pairs[trials]], axis=1).T
    return np.unique(first * len(sample.speakers) + second, return_counts=True)[1]
