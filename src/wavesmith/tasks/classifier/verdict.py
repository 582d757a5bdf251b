"""A classifier's headline, and in plain words whether it beats guessing. Figures of format 1 lack the means."""

from typing import Any

import numpy as np

from wavesmith.metrics.counts import dense_counts
from wavesmith.metrics.intervals import balancing_weights, paired_interval, resampled_counts
from wavesmith.reports.page import Result

_UNEVEN = 2
"""The commonest class has this many times the clips of the rarest."""
_WIDE_INTERVAL = 0.15
_COMPETENT = 0.25
"""Of the way from chance to a perfect score."""


def headline(metrics: dict[str, Any], unit: str = "clips") -> Result:
    name, key = _leading_figure(metrics)
    basis = f"{metrics['recordings']:,} {unit}"
    if metrics.get("groups", metrics["recordings"]) < metrics["recordings"]:
        basis += f" of {metrics['groups']:,} groups"
    if key == "balanced_accuracy" and key not in metrics:
        counts = dense_counts(metrics["confusion"])
        support = counts.sum(1)
        return Result(name, float((counts.diagonal()[support > 0] / support[support > 0]).mean()), basis=basis)
    low, high = metrics[f"{key}_interval"]
    doubt = ("A rough figure", "So few groups, or clips of some class, were judged that the interval is wide.")
    is_wide = high - low > _WIDE_INTERVAL
    return Result(name, metrics[key], (low, high), True, basis, doubt if is_wide else None, _remarks(metrics))


def may_blame_labels(metrics: dict[str, Any]) -> bool:
    """Only a model that has learned something can cast doubt on a label."""
    if not metrics.get("beats_chance"):
        return False
    score = metrics["macro_f1" if metrics.get("multi_label") else "balanced_accuracy"]
    return bool(score - metrics["chance"] >= _COMPETENT * (1 - metrics["chance"]))


def paired_gain(metrics: dict[str, Any], first: dict[str, Any], second: dict[str, Any]) -> list[float]:
    """The interval of the second's headline less the first's, from the `outcomes` of both on the same clips."""
    names = sorted({*first["names"], *second["names"]})
    truth = _matrix(first, "truth", names)
    before, after = (_matrix(outcomes, "found", names) for outcomes in (first, second))
    groups = np.array(first["groups"])
    key = _leading_figure(metrics)[1]
    if key == "macro_f1":
        weights = resampled_counts(groups)
        support = weights @ truth
        old, new = (2 * (weights @ (f & truth)) / np.maximum(support + weights @ f, 1) for f in (before, after))
        gains = ((new - old) * (support > 0)).sum(1) / np.maximum((support > 0).sum(1), 1)
        return list(map(float, np.quantile(gains, [0.025, 0.975])))
    weights = balancing_weights(truth.argmax(1)) if key == "balanced_accuracy" else np.full(len(truth), 1 / len(truth))
    return paired_interval((after == truth).all(1) - (before == truth).all(1).astype(float), weights, groups)


def _matrix(outcomes: dict[str, Any], key: str, names: list[str]) -> np.ndarray:
    columns = np.searchsorted(names, outcomes["names"])
    matrix = np.zeros((len(outcomes[key]), len(names)), bool)
    for row, labels in zip(matrix, outcomes[key], strict=True):
        row[columns[labels]] = True
    return matrix


def _leading_figure(metrics: dict[str, Any]) -> tuple[str, str]:
    if metrics.get("multi_label"):
        return "Macro F1", "macro_f1"
    support = [scores["support"] for scores in metrics["classes"].values() if scores["support"]]
    is_uneven = max(support) >= _UNEVEN * min(support)
    return ("Balanced accuracy", "balanced_accuracy") if is_uneven else ("Accuracy", "accuracy")


def _remarks(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    if "chance" not in metrics:
        return []
    chance = f"{metrics['chance']:.1%}"
    reach = "and the whole interval lies above that" if metrics["beats_chance"] else "and this may be no more"
    title = "Beats chance" if metrics["beats_chance"] else "Not shown to beat chance"
    if metrics.get("multi_label"):
        return [(title, f"Giving every label to every clip scores {chance}, {reach}.")]
    if metrics["chance"] == 1:
        return [("Only one class", f"Every clip is {metrics['majority_label']}, so always saying that scores 100%.")]
    low, high = metrics["balanced_accuracy_interval"]
    balanced = f"{metrics['balanced_accuracy']:.1%} ({low:.1%} to {high:.1%})"
    always = f"Always saying {metrics['majority_label']} is right on {metrics['majority_accuracy']:.1%} of clips"
    return [
        (title, f"Balanced accuracy is {balanced}. Any guess scores {chance}, {reach}."),
        (
            "Beats the majority class" if metrics["beats_majority"] else "Not shown to beat the majority class",
            f"{always}, and the model on {metrics['accuracy']:.1%}.",
        ),
    ]
