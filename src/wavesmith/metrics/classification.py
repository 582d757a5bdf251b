"""How well labels were predicted. Labels are numbers that index `names`."""

from typing import Any, TypedDict

import numpy as np
from scipy.special import stdtrit

_Z = 1.959964
_CONFIDENCE_BINS = 10


class ClassMetrics(TypedDict):
    precision: float
    recall: float
    f1: float
    support: int


class ClassificationMetrics(TypedDict):
    accuracy: float
    accuracy_interval: list[float]
    macro_f1: float
    calibration_error: float
    recordings: int
    classes: dict[str, ClassMetrics]
    labels: list[str]
    confusion: list[list[int]]
    """Rows are true classes, and columns predicted ones, in the order of `labels`."""


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are true classes, and columns predicted ones."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def accuracy_interval(correct: np.ndarray, groups: np.ndarray) -> list[float]:
    """Wilson's 95% interval. A group's clips are not independent, so they count for fewer (Korn and Graubard)."""
    count = float(len(correct))
    share = correct.mean()
    numbers = np.unique(groups, return_inverse=True)[1]
    group_count = numbers.max() + 1
    if 1 < group_count < count:
        variance = np.square(np.bincount(numbers, correct - share) / count).sum() * group_count / (group_count - 1)
        independent = min(count, share * (1 - share) / variance) if variance > 1e-12 else count
        count = max(group_count, independent * (_Z / stdtrit(group_count - 1, 0.975)) ** 2)
    centre = (count * share + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * np.sqrt(count * share * (1 - share) + _Z**2 / 4) / (count + _Z**2)
    return [float(max(centre - reach, 0)), float(min(centre + reach, 1))]


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct))


def classification_metrics(
    probabilities: np.ndarray, truth: np.ndarray, names: list[str], groups: np.ndarray
) -> dict[str, Any]:
    """`names` may go on past the columns of `probabilities`, with labels that the model does not know."""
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
        "accuracy_interval": accuracy_interval(correct, groups),
        "macro_f1": float(f1[support + claimed > 0].mean()),
        "calibration_error": calibration_error(probabilities.max(1), correct),
        "recordings": len(truth),
        "classes": {
            name: {key: float(values[index]) for key, values in columns.items()} | {"support": int(support[index])}
            for index, name in enumerate(names)
        },
        "labels": names,
        "confusion": matrix.tolist(),
    }
