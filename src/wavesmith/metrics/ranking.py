"""One class against the rest: sensitivity and specificity, and the ROC and precision-recall curves of its scores."""

from typing import Any

import numpy as np

from wavesmith.metrics.intervals import resampled_interval, share_interval

_CURVE_POINTS = 80
_AUC_COUNTS = 3
"""By chance, an ROC area varies as a share does among this many times the harmonic sum of the two sides."""


def class_metrics(
    scores: np.ndarray, is_true: np.ndarray, is_found: np.ndarray, groups: np.ndarray, resamples: np.ndarray
) -> dict[str, Any]:
    """Each with its interval. One that needs a kind of clip that is lacking is None. See `resampled_counts`."""
    shares = {
        "sensitivity": (is_found, is_true),
        "specificity": (~is_found, ~is_true),
        "precision": (is_true, is_found),
    }
    metrics: dict[str, Any] = {}
    for name, (is_right, among) in shares.items():
        metrics[name] = float(is_right[among].mean()) if among.any() else None
        metrics[f"{name}_interval"] = share_interval(is_right[among], groups[among]) if among.any() else None
    del metrics["precision"]  # the plain figures have it, as 0 where nothing was found
    positives = int(is_true.sum())
    negatives = len(is_true) - positives
    most_counts = {"roc_auc": _AUC_COUNTS * positives * negatives / len(is_true), "average_precision": positives}
    if not (positives and negatives):
        return metrics | {key: None for name in most_counts for key in (name, f"{name}_interval")}
    areas = _areas(*_counts(scores, is_true, np.vstack([np.ones(len(scores), np.float32), resamples])))
    for (name, most), values in zip(most_counts.items(), areas, strict=True):
        area = float(np.clip(values[0], 0, 1))
        metrics[name] = area
        metrics[f"{name}_interval"] = resampled_interval(area, values[1:], most, len(np.unique(groups)))
    return metrics


def class_curves(scores: np.ndarray, is_true: np.ndarray) -> dict[str, list[list[float]]]:
    """`roc` is of false and true positive rates, and `precision_recall` of recall and precision. Both are thinned."""
    hits, false_alarms = (counts[0] for counts in _counts(scores, is_true, np.ones((1, len(scores)))))
    recall = hits / hits[-1]
    false_rate = false_alarms / false_alarms[-1]
    along = np.searchsorted(recall + false_rate, np.linspace(0, 2, _CURVE_POINTS)).clip(max=len(hits) - 1)
    kept = np.unique([*along, np.argmax(recall - false_rate)])
    precision = hits / (hits + false_alarms)
    return {
        "roc": [[0.0, 0.0], *np.stack([false_rate, recall], 1)[kept].round(4).tolist()],
        "precision_recall": [[0.0, float(precision[0])], *np.stack([recall, precision], 1)[kept].round(4).tolist()],
    }


def _counts(scores: np.ndarray, is_true: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hits and false alarms at each distinct score, from the highest, for each row of weights."""
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    ordered = weights[:, order]
    hits = (ordered * is_true[order]).cumsum(1, dtype=float)[:, ends]
    return hits, ordered.cumsum(1, dtype=float)[:, ends] - hits


def _areas(hits: np.ndarray, false_alarms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    new_hits = np.diff(hits, prepend=0)
    pairs_in_order = (np.diff(false_alarms, prepend=0) * (hits - new_hits / 2)).sum(1)
    precisions = (new_hits * hits / np.maximum(hits + false_alarms, 1e-9)).sum(1)
    with np.errstate(invalid="ignore"):  # a resample may lack one side
        return pairs_in_order / (hits[:, -1] * false_alarms[:, -1]), precisions / hits[:, -1]
