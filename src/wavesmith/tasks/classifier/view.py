"""A classifier's run in its report."""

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

_MOST_CLASSES, _CLIP_SECONDS, _WIDE_INTERVAL = 40, 5, 0.15


def result(figures: dict[str, Any]) -> Result:
    (low, high), count = figures["accuracy_interval"], figures["recordings"]
    doubt = ("Too few test speakers", "So few groups or clips were judged that the interval is wide.")
    return Result(
        "Accuracy",
        figures["accuracy"],
        (low, high),
        True,
        f"{count:,} clips",
        doubt if high - low > _WIDE_INTERVAL else None,
    )


def panels(history: History, audio: bool) -> list[Panel]:
    figures = (
        history.evaluations[-1]["figures"] if history.evaluations else history.cross_validation or history.best or {}
    )
    where = "On the same clips as the result."
    classes = (
        [label, *(f"{own[key]:.3f}" for key in ("precision", "recall", "f1")), own["support"]]
        for label, own in figures["classes"].items()
    )
    found = [Panel("Classes", table(["label", "precision", "recall", "F1", "clips"], classes), where)]
    if len(labels := figures["labels"]) <= _MOST_CLASSES:
        caption = f"{where} Rows are labels, and columns what they were taken for."
        found.insert(0, Panel("Confusion matrix", _matrix(labels, figures["confusion"]), caption, len(labels) > 10))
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


def _matrix(labels: list[str], counts: list[list[int]]) -> Markup:
    rows = [Markup("<th></th>") + Markup().join(Markup("<th>{}</th>").format(label) for label in labels)]
    cell = Markup('<td class="{}" style="--share:{:.2f}">{}</td>')
    for label, own in zip(labels, counts, strict=True):
        pairs = zip(labels, own, strict=True)
        cells = (cell.format("right" * (other == label), (n / (sum(own) or 1)) ** 0.5, n or "") for other, n in pairs)
        rows.append(Markup("<th>{}</th>").format(label) + Markup().join(cells))
    body = Markup().join(Markup("<tr>{}</tr>").format(row) for row in rows)
    return Markup('<div class="scroll"><table class="matrix">{}</table></div>').format(body)


def _player(mistake: dict[str, Any]) -> Markup:
    """Nothing, if the recording has since moved."""
    first = round(mistake["start"] * SAMPLE_RATE)
    end = first + round(min(mistake["seconds"], _CLIP_SECONDS) * SAMPLE_RATE)
    with suppress(AudioError):
        samples = AudioFile(Path(mistake["path"])).span(first, end).astype(np.float32)
        content = base64.b64encode(wav_bytes(0.9 * samples / (np.abs(samples).max(initial=0) + 1e-9))).decode()
        return Markup('<audio controls src="data:audio/wav;base64,{}"></audio>').format(content)
    return Markup()
