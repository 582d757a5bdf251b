"""A classifier's figures as rows of text, each table with its header, for a terminal and for the report."""

from typing import Any

from wavesmith.tasks.classifier.verdict import headline

_WITH_INTERVALS = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "roc_auc": "ROC area",
    "average_precision": "average precision",
}


def class_rows(metrics: dict[str, Any]) -> list[list[Any]]:
    rows: list[list[Any]] = [["label", "precision", "recall", "F1", "clips"]]
    for label, scores in metrics["classes"].items():
        rows.append([label, *(f"{scores[key]:.3f}" for key in ("precision", "recall", "f1")), scores["support"]])
    return rows


def interval_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """Empty if they were not measured."""
    rows = [
        [label, *(_with_interval(scores[key], scores[f"{key}_interval"]) for key in _WITH_INTERVALS)]
        for label, scores in metrics["classes"].items()
        if "sensitivity" in scores
    ]
    return [["label", *_WITH_INTERVALS.values()], *rows] if rows else []


def breakdowns(metrics: dict[str, Any]) -> dict[str, list[list[str]]]:
    """By their titles."""
    tables = {f"By {column}": _subgroup_rows(parts) for column, parts in metrics.get("subgroups", {}).items()}
    if pooled := metrics.get("by_subject"):
        tables["By subject, with each one's clips of a label pooled"] = _subgroup_rows({"all": pooled}, "pooled rows")
        tables["Classes, by subject"] = interval_rows(pooled)
    return {title: rows for title, rows in tables.items() if rows}


def _subgroup_rows(parts: dict[str, dict[str, Any]], unit: str = "clips") -> list[list[str]]:
    is_multi_label = any(part.get("multi_label") for part in parts.values())
    key, name = ("macro_f1", "macro F1") if is_multi_label else ("balanced_accuracy", "balanced accuracy")
    rows = [["", name, "chance", "beats it", "accuracy", "on"]]
    for value, part in parts.items():
        leading, accuracy = (_with_interval(part[figure], part[f"{figure}_interval"]) for figure in (key, "accuracy"))
        verdict = "yes" if part["beats_chance"] else "not shown"
        rows.append([value, leading, f"{part['chance']:.3f}", verdict, accuracy, headline(part, unit).basis])
    return rows


def _with_interval(value: float | None, interval: list[float]) -> str:
    return "" if value is None else f"{value:.3f} ({interval[0]:.2f} to {interval[1]:.2f})"
