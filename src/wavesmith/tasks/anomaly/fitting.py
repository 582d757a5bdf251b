"""From the views of normal windows to distances and a threshold. Each part of the data is held out in turn."""

from collections.abc import Sequence

import numpy as np

from wavesmith.metrics.thresholds import robust_spread, upper_bound
from wavesmith.nn.distance import Distance, fit_distance
from wavesmith.tasks.anomaly.network import BUILT_IN_VIEWS

_FOLDS = 10
_DIRECTIONS = 96
_REFERENCES = 1000
_LOUDNESS = BUILT_IN_VIEWS.index("loudness")
_LOUDNESS_CHANGE_DB = 3.0
"""Moving the microphone a little changes the level by this much."""
_LEAST_SPREAD = 0.05
_LEAST_LOUDNESS_SPREAD = 0.3
_RECORDINGS_A_GROUP = 4
"""One group's recordings are alike, so they tell no more about a new group than this many would."""


def fit_distances(views: Sequence[np.ndarray]) -> list[Distance]:
    distances = []
    for number, vectors in enumerate(views):
        is_encoder = number >= len(BUILT_IN_VIEWS)
        least_change = _LOUDNESS_CHANGE_DB if number == _LOUDNESS else 0.0
        distances.append(fit_distance(vectors, _DIRECTIONS, _REFERENCES, is_encoder, least_change))
    return distances


def distances_of(distances: Sequence[Distance], views: Sequence[np.ndarray]) -> np.ndarray:
    """(windows, views)."""
    return np.stack([distance.of(vectors) for distance, vectors in zip(distances, views, strict=True)], 1)


def held_out_distances(views: Sequence[np.ndarray], parts: np.ndarray) -> np.ndarray:
    """(windows, views), each from a model that had no window of the same part."""
    folds = np.unique(parts, return_inverse=True)[1] % _FOLDS
    result = np.empty((len(parts), len(views)), np.float32)
    for fold in np.unique(folds):
        distances = fit_distances([vectors[folds != fold] for vectors in views])
        result[folds == fold] = distances_of(distances, [vectors[folds == fold] for vectors in views])
    return result


def usual_distances(held_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each view's centre and spread."""
    spreads = np.maximum(robust_spread(held_out), _LEAST_SPREAD)
    spreads[_LOUDNESS] = max(spreads[_LOUDNESS], _LEAST_LOUDNESS_SPREAD)
    return np.median(held_out, 0), spreads


def threshold_for(scores: np.ndarray, window_scores: np.ndarray, groups: int, false_alarm: float) -> float:
    """`scores` are those of held-out recordings. A few long ones vary less than a new short one will."""
    return upper_bound(scores, false_alarm, _RECORDINGS_A_GROUP * groups, float(robust_spread(window_scores)))
