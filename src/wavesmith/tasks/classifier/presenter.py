"""A classifier's run in its report, and on a terminal."""

import base64
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from wavesmith.audio.decode import SAMPLE_RATE, AudioFile
from wavesmith.audio.synthetic import wav_bytes
from wavesmith.errors import AudioError
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result, table
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.rendering import render
from wavesmith.tasks.classifier.selection.table import candidate_rows, remarks
from wavesmith.text import aligned, share_with_interval, text_table

_MOST_CLASSES = 40
_MOST_CLASSES_IN_TEXT = 20
_CLIP_SECONDS = 5
_WIDE_INTERVAL = 0.15


def headline(metrics: dict[str, Any]) -> Result:
    (low, high) = metrics["accuracy_interval"]
    count = metrics["recordings"]
    doubt = ("Too few test speakers", "So few groups or clips were judged that the interval is wide.")
    return Result(
        "Accuracy",
        metrics["accuracy"],
        (low, high),
        True,
        f"{count:,} clips",
        doubt if high - low > _WIDE_INTERVAL else None,
    )


def panels(history: History, audio: bool) -> list[Panel]:
    metrics = (
        history.evaluations[-1]["figures"] if history.evaluations else history.cross_validation or history.best or {}
    )
    where = "On the same clips as the result."
    classes = (
        [label, *(f"{scores[key]:.3f}" for key in ("precision", "recall", "f1")), scores["support"]]
        for label, scores in metrics["classes"].items()
    )
    found = [Panel("Classes", table(["label", "precision", "recall", "F1", "clips"], classes), where)]
    labels = metrics["labels"]
    if len(labels) <= _MOST_CLASSES:
        caption = f"{where} Rows are labels, and columns what they were taken for."
        found.insert(
            0,
            Panel(
                "Confusion matrix",
                render("matrix", labels=labels, counts=metrics["confusion"]),
                caption,
                len(labels) > 10,
            ),
        )
    if history.best and "candidates" in history.best:
        header, *candidates = candidate_rows(history.best)
        caption = " ".join(["These accuracies made the choice, so they flatter it.", *remarks(history.best)])
        found.insert(0, Panel("Candidates", table(header, candidates), caption, True))
    if mistakes := history.details.get("mistakes"):
        rows = (
            [m["id"], m["label"], m["predicted"], f"{m['confidence']:.0%}", _player(m) if audio else ""]
            for m in mistakes
        )
        caption = "The validation clips on which the model was most sure, and wrong. Some may be wrongly labelled."
        found.append(
            Panel("Worst mistakes", table(["clip", "label", "taken for", "confidence", ""], rows), caption, True)
        )
    return found


def _player(mistake: dict[str, Any]) -> Markup:
    """Nothing, if the recording has since moved."""
    first = round(mistake["start"] * SAMPLE_RATE)
    end = first + round(min(mistake["seconds"], _CLIP_SECONDS) * SAMPLE_RATE)
    with suppress(AudioError):
        samples = AudioFile(Path(mistake["path"]), mistake.get("channel")).span(first, end).astype(np.float32)
        content = base64.b64encode(wav_bytes(0.9 * samples / (np.abs(samples).max(initial=0) + 1e-9))).decode()
        return render("player", content=content)
    return Markup()


def text(metrics: dict[str, Any]) -> str:
    rows = {
        "Accuracy": share_with_interval(metrics["accuracy"], metrics["accuracy_interval"]),
        "Macro F1": f"{metrics['macro_f1']:.3f}",
        "Recordings": f"{metrics['recordings']:,}",
    }
    if "calibration_error" in metrics:
        rows["Calibration"] = f"confidence is off by {metrics['calibration_error']:.1%} on average"
    if "fold_accuracies" in metrics:
        each = ", ".join(f"{accuracy:.1%}" for accuracy in metrics["fold_accuracies"])
        rows["Folds"] = f"mean {metrics['accuracy_mean']:.2%}, deviation {metrics['accuracy_deviation']:.2%}  ({each})"
    lines = [aligned(rows), "", _class_table(metrics)]
    if "candidates" in (own := metrics.get("validation", metrics)):
        lines += ["", "Candidates, by the accuracies that made the choice:", text_table(candidate_rows(own))]
        lines += remarks(own)
    if metrics.get("suspects"):
        lines += ["", "Labels most likely to be wrong:"]
        lines += [
            f"  {row['path']}: labelled {row['label']}, sounds like {row['predicted']} ({row['confidence']:.0%})"
            for row in metrics["suspects"][:10]
        ]
    return "\n".join(lines)


def _class_table(metrics: dict[str, Any]) -> str:
    """The confusion matrix of many classes is unreadable here. --json has it."""
    with_matrix = len(metrics["labels"]) <= _MOST_CLASSES_IN_TEXT
    rows = [
        ["label", "precision", "recall", "F1", "clips", *(["taken for:", *metrics["labels"]] if with_matrix else [])]
    ]
    for (label, scores), counts in zip(metrics["classes"].items(), metrics["confusion"], strict=True):
        shares = [f"{scores[key]:.3f}" for key in ("precision", "recall", "f1")]
        rows.append([label, *shares, scores["support"], *(["", *counts] if with_matrix else [])])
    return text_table(rows, justify="right")


PRESENTER = Presenter(headline=headline, text=text, panels=panels)
