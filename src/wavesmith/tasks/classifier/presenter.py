"""A classifier's run in its report, and on a terminal."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from markupsafe import Markup

from wavesmith.audio.decode import SAMPLE_RATE, AudioFile
from wavesmith.errors import AudioError
from wavesmith.reports.charts import COLOURS, Axis, chart
from wavesmith.reports.history import History, Judged
from wavesmith.reports.page import Panel, table
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.rendering import render
from wavesmith.reports.viewer import viewer
from wavesmith.tasks.classifier.candidate_table import candidate_rows, remarks
from wavesmith.tasks.classifier.tables import breakdowns, class_rows, interval_rows
from wavesmith.tasks.classifier.verdict import headline, may_blame_labels, paired_gain
from wavesmith.text import aligned, share_with_interval, text_table

_MOST_CLASSES = 40
_MOST_CLASSES_IN_TEXT = 20
_CLIP_SECONDS = 5


def panels(history: History, audio: bool) -> list[Panel]:
    judged = history.headline
    if judged is None:
        return []
    metrics = judged.figures
    where = f"{judged.where}."
    found = []
    if history.best and "candidates" in history.best:
        header, *candidates = candidate_rows(history.best)
        caption = "Cross-validated on the training clips. These figures made the choice, so they flatter it."
        found.append(Panel("Candidates", table(header, candidates), " ".join([caption, *remarks(history.best)]), True))
    labels = metrics["labels"]
    if "confusion" in metrics and len(labels) <= _MOST_CLASSES:
        caption = f"{where} Rows are labels, and columns what they were taken for."
        matrix = render("matrix", labels=labels, counts=metrics["confusion"])
        found.append(Panel("Confusion matrix", matrix, caption, len(labels) > 10))
    if refusals := _refusal_rows(metrics):
        found.append(Panel("None of these", table((), refusals.items()), where))
    header, *rows = class_rows(metrics)
    found.append(Panel("Classes", table(header, rows), where))
    tables = {"Each class against the rest": interval_rows(metrics), **breakdowns(metrics)}
    caption = f"{where} In brackets are 95% intervals over groups."
    found += [Panel(title, table(rows[0], rows[1:]), caption, True) for title, rows in tables.items() if rows]
    return [*found, *_curves(judged), *_mistakes(judged, audio)]


def _curves(judged: Judged) -> list[Panel]:
    curves = judged.details.get("curves")
    if not curves:
        return []
    classes = judged.figures["classes"]
    shown = sorted(curves, key=lambda label: classes[label]["roc_auc"])[: COLOURS - 1]
    caption = f"{judged.where}." + (f" The {len(shown)} hardest classes." if len(shown) < len(curves) else "")
    roc = {f"{label} ({classes[label]['roc_auc']:.2f})": curves[label]["roc"] for label in shown}
    precision = {f"{n} ({classes[n]['average_precision']:.2f})": curves[n]["precision_recall"] for n in shown}
    false_rate, sensitivity, precise = (Axis(n, percent=True) for n in ("1 - specificity", "sensitivity", "precision"))
    return [
        Panel("ROC curves", chart(false_rate, sensitivity, lines=roc | {"chance": [(0, 0), (1, 1)]}), caption),
        Panel("Precision-recall curves", chart(sensitivity, precise, lines=precision), caption),
    ]


def _mistakes(judged: Judged, audio: bool) -> list[Panel]:
    mistakes = judged.details.get("mistakes", [])
    rows = [[m["id"], m["label"], m["predicted"], f"{m['confidence']:.0%}"] for m in mistakes]
    caption = f"{judged.where}: the clips on which the model was most sure, and wrong."
    caption += " Some may be wrongly labelled." if may_blame_labels(judged.figures) else ""
    found = [Panel("Worst mistakes", table(["clip", "label", "taken for", "confidence"], rows), caption, True)]
    for mistake in mistakes if audio else ():
        if heard := _viewer(mistake):
            found.append(Panel(f"{mistake['label']}, taken for {mistake['predicted']}", heard, mistake["id"]))
    return found if rows else []


def _viewer(mistake: dict[str, Any]) -> Markup:
    """Nothing, if the recording has since moved."""
    rate = mistake.get("rate", SAMPLE_RATE)
    first = round(mistake["start"] * rate)
    end = first + round(min(mistake["seconds"], _CLIP_SECONDS) * rate)
    with suppress(AudioError):
        samples = AudioFile(Path(mistake["path"]), mistake.get("channel"), rate).span(first, end)
        return viewer(samples, rate, mistake["start"])
    return Markup()


def text(metrics: dict[str, Any]) -> str:
    result = headline(metrics)
    said = [f"{verdict}. {reason}" for verdict, reason in result.remarks]
    said += [f"Left out: {sentence}" for sentence in metrics.get("left_out", [])]
    lines = [aligned(_summary(metrics)), "", *said, "", _class_table(metrics)]
    if len(metrics["labels"]) <= _MOST_CLASSES_IN_TEXT and (rows := interval_rows(metrics)):
        lines += ["", text_table(rows, justify="right")]
    for title, rows in breakdowns(metrics).items():
        lines += ["", f"{title}:", text_table(rows)]
    if "candidates" in (own := metrics.get("validation", metrics)):
        lines += ["", "Candidates, by the cross-validation that made the choice:", text_table(candidate_rows(own))]
        lines += remarks(own)
    if metrics.get("suspects"):
        lines += ["", "Labels most likely to be wrong:"]
        lines += [
            f"  {row['path']}: labelled {row['label']}, sounds like {row['predicted']} ({row['confidence']:.0%})"
            for row in metrics["suspects"][:10]
        ]
    return "\n".join(lines)


def _summary(metrics: dict[str, Any]) -> dict[str, str]:
    result = headline(metrics)
    leading = share_with_interval(result.value, result.interval) if result.interval else f"{result.value:.2%}"
    rows = {result.name: leading}
    accuracy = share_with_interval(metrics["accuracy"], metrics["accuracy_interval"])
    if metrics.get("multi_label"):
        rows |= {"Micro F1": f"{metrics['micro_f1']:.3f}", "Every label right": accuracy}
    else:
        rows |= {"Accuracy": accuracy, "Macro F1": f"{metrics['macro_f1']:.3f}"}
    rows["Recordings"] = f"{metrics['recordings']:,}"
    if metrics.get("refitted"):
        rows["Recordings"] += ", measured before the saved model was fitted to them too"
    rows |= _refusal_rows(metrics)
    if "calibration_error" in metrics:
        rows["Calibration"] = f"confidence is off by {metrics['calibration_error']:.1%} on average"
    if "fold_accuracies" in metrics:
        each = ", ".join(f"{accuracy:.1%}" for accuracy in metrics["fold_accuracies"])
        spread = f"mean accuracy {metrics['accuracy_mean']:.2%}, deviation {metrics['accuracy_deviation']:.2%}"
        rows["Folds"] = f"{spread}  ({each})"
    return rows


def _refusal_rows(metrics: dict[str, Any]) -> dict[str, str]:
    rows = {}
    if counts := metrics.get("refusals"):
        rightly = f", of which {counts['refused_rightly']:,} are none of the classes" * bool(counts["refused_rightly"])
        rows["Labelled"] = f"{counts['right']:,} rightly and {counts['mistakes']:,} wrongly"
        rows["Refused"] = (
            f"{counts['refused']:,} ({counts['refused_share']:.1%}){rightly}. "
            "The other figures judge these by their nearest label."
        )
    if alarms := metrics.get("background"):
        rows["False alarms"] = (
            f"{alarms['false_alarms_per_hour']:,.1f} an hour: {alarms['false_alarms']:,} of {alarms['windows']:,} "
            f"background windows of {alarms['window_seconds']:g} s were labelled"
        )
    return rows


def _class_table(metrics: dict[str, Any]) -> str:
    """The confusion matrix of many classes is unreadable here. --json has it."""
    rows = class_rows(metrics)
    if "confusion" in metrics and len(metrics["labels"]) <= _MOST_CLASSES_IN_TEXT:
        matrix = [["taken for:", *metrics["labels"]], *(["", *counts] for counts in metrics["confusion"])]
        rows = [row + more for row, more in zip(rows, matrix, strict=True)]
    return text_table(rows, justify="right")


PRESENTER = Presenter(headline=headline, text=text, panels=panels, paired_gain=paired_gain)
