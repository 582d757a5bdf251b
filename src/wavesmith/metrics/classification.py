"""How well labels were predicted. Labels are numbers that index `names`."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np

from wavesmith.metrics.intervals import balanced_interval, balancing_weights, paired_interval, share_interval

_FALSE_VERDICTS = 0.025
_CONFIDENCE_BINS = 10


class ClassMetrics(TypedDict):
    precision: float
    """Of the clips that got this label, the share that have it."""
    recall: float
    """Of the clips that have it, the share that got it."""
    f1: float
    """The harmonic mean of precision and recall."""
    support: int
    """The number of clips that have it."""
    sensitivity: NotRequired[float | None]
    """The recall. This and the next three are given for up to 100 classes, each with its `_interval`."""
    specificity: NotRequired[float | None]
    """Of the other clips, the share that did not get this label."""
    roc_auc: NotRequired[float | None]
    """The area under the receiver operating characteristic."""
    average_precision: NotRequired[float | None]
    """The area under the curve of precision against recall."""


class ClassificationMetrics(TypedDict):
    accuracy: float
    """The share of clips that got the right label."""
    accuracy_interval: list[float]
    balanced_accuracy: float
    """The mean of the classes' recalls."""
    balanced_accuracy_interval: list[float]
    chance: float
    """The balanced accuracy of any guess."""
    majority_label: str
    """The commonest class."""
    majority_accuracy: float
    """The accuracy of always naming it."""
    beats_chance: bool
    """Whether the whole interval of `balanced_accuracy` lies above `chance`."""
    beats_majority: bool
    """Whether the paired interval of the gain over `majority_accuracy` lies above 0."""
    groups: int
    macro_f1: float
    """The mean of the classes' F1."""
    calibration_error: float
    """The mean gap between confidence and accuracy."""
    recordings: int
    classes: dict[str, ClassMetrics]
    """The figures of each class."""
    labels: list[str]
    """The classes."""
    confusion: list[list[int]]
    """Rows are true classes, and columns predicted ones, in the order of `labels`."""


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are true classes, and columns predicted ones."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def against_guessing(predicted: np.ndarray, truth: np.ndarray, names: list[str], groups: np.ndarray) -> dict[str, Any]:
    """Balanced accuracy beside chance, and accuracy beside always naming the commonest class."""
    correct = predicted == truth
    support = np.bincount(truth)
    chance = 1 / int(np.count_nonzero(support))
    interval = balanced_interval(correct, truth, groups)
    is_majority = truth == support.argmax()
    over_majority = paired_interval(correct - is_majority.astype(float), np.full(len(truth), 1 / len(truth)), groups)
    # A model may give all of a group's clips of a class one answer. With few of those, luck can get them all right.
    guesses = np.unique(np.stack([groups, truth]), axis=1).shape[1]
    is_enough = chance**guesses <= _FALSE_VERDICTS
    return {
        "balanced_accuracy": float(balancing_weights(truth) @ correct),
        "balanced_accuracy_interval": interval,
        "chance": chance,
        "majority_label": names[support.argmax()],
        "majority_accuracy": float(is_majority.mean()),
        "beats_chance": bool(is_enough and interval[0] > chance),
        "beats_majority": bool(is_enough and over_majority[0] > 0),
        "groups": len(np.unique(groups)),
    }


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct))


def classification_metrics(
    probabilities: np.ndarray, truth: np.ndarray, names: list[str], groups: np.ndarray, unjudged: Sequence[str] = ()
) -> dict[str, Any]:
    """`names` may go on past the columns of `probabilities`, with labels that the model does not know.

    The clips of `unjudged` classes were left out, so those have no F1 to average.
    """
    predicted = probabilities.argmax(1)
    matrix = confusion_matrix(truth, predicted, len(names))
    correct = predicted == truth
    hits = matrix.diagonal()
    support = matrix.sum(1)
    claimed = matrix.sum(0)
    f1 = 2 * hits / np.maximum(support + claimed, 1)
    columns = {"precision": hits / np.maximum(claimed, 1), "recall": hits / np.maximum(support, 1), "f1": f1}
    return {
        "accuracy": float(correct.mean()),
        "accuracy_interval": share_interval(correct, groups),
        **against_guessing(predicted, truth, names, groups),
        "macro_f1": float(f1[(support + claimed > 0) & ~np.isin(names, unjudged)].mean()),
        "calibration_error": calibration_error(probabilities.max(1), correct),
        "recordings": len(truth),
        "classes": {
            name: {key: float(values[index]) for key, values in columns.items()} | {"support": int(support[index])}
            for index, name in enumerate(names)
        },
        "labels": names,
        "confusion": matrix.tolist(),
    }
