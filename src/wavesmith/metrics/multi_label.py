"""Clips with any number of labels. Truth and decisions are (clips, labels) booleans."""

from typing import Any

import numpy as np

from wavesmith.metrics.intervals import resampled_counts, resampled_interval, share_interval

_FEWEST_EXAMPLES = 3
_FEWEST_CLIPS = 10
_EVEN_ODDS = 0.5


def multi_label_metrics(found: np.ndarray, truth: np.ndarray, names: list[str], groups: np.ndarray) -> dict[str, Any]:
    """Chance is the best F1 that needs no listening: that of giving every label to every clip."""
    weights = np.vstack([np.ones(len(truth)), resampled_counts(groups)])
    hits = weights @ (found & truth)
    support = weights @ truth
    claimed = weights @ found
    is_judged = support[0] > 0
    f1 = 2 * hits / np.maximum(support + claimed, 1)
    macro = _mean_where_present(f1, support)
    chance = _mean_where_present(2 * support / (support + weights.sum(1, keepdims=True)), support)
    group_count = len(np.unique(groups))
    kish_count = is_judged.sum() ** 2 / (1 / (support + claimed)[0, is_judged]).sum()
    interval = resampled_interval(float(macro[0]), macro[1:], kish_count, group_count)
    is_exact = (found == truth).all(1)
    columns = {"precision": hits[0] / np.maximum(claimed[0], 1), "recall": hits[0] / np.maximum(support[0], 1)}
    return {
        "multi_label": True,
        "macro_f1": float(macro[0]),
        "macro_f1_interval": interval,
        "micro_f1": float(2 * hits[0].sum() / max(support[0].sum() + claimed[0].sum(), 1)),
        "accuracy": float(is_exact.mean()),
        "accuracy_interval": share_interval(is_exact, groups),
        "chance": float(chance[0]),
        "beats_chance": bool(len(truth) >= _FEWEST_CLIPS and interval[0] > chance[0]),
        "groups": group_count,
        "recordings": len(truth),
        "classes": {
            name: {key: float(values[index]) for key, values in columns.items()}
            | {"f1": float(f1[0, index]), "support": int(support[0, index])}
            for index, name in enumerate(names)
        },
        "labels": names,
    }


def fit_thresholds(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each label, the one with the best F1, and of equals the nearest to a half. A half if examples are few."""
    thresholds = np.full(truth.shape[1], _EVEN_ODDS)
    for label, (scores, is_true) in enumerate(zip(probabilities.T, truth.T, strict=True)):
        if min(is_true.sum(), (~is_true).sum()) < _FEWEST_EXAMPLES:
            continue
        distinct = np.unique(scores)
        candidates = np.append((distinct[1:] + distinct[:-1]) / 2, _EVEN_ODDS)
        claimed = len(scores) - np.searchsorted(np.sort(scores), candidates)
        hits = is_true.sum() - np.searchsorted(np.sort(scores[is_true]), candidates)
        f1 = 2 * hits / (claimed + is_true.sum())
        thresholds[label] = candidates[np.lexsort((np.abs(candidates - _EVEN_ODDS), -f1))[0]]
    return thresholds


def crossed_thresholds(probabilities: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(clips, labels). Each half of the groups gets those of the other, so that no clip chooses its own."""
    is_odd = np.unique(groups, return_inverse=True)[1] % 2 == 1
    thresholds = np.empty(truth.shape)
    for half in (is_odd, ~is_odd):
        thresholds[half] = fit_thresholds(probabilities[~half], truth[~half])
    return thresholds


def _mean_where_present(values: np.ndarray, support: np.ndarray) -> np.ndarray:
    return (values * (support > 0)).sum(1) / np.maximum((support > 0).sum(1), 1)
