"""A detector's run in its report, and on a terminal."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.audio.decode import AudioFile
from wavesmith.errors import AudioError
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result, table
from wavesmith.reports.players import player
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.spectrograms import spectrogram
from wavesmith.tasks.detector.scoring import paired_gain
from wavesmith.text import aligned, share_with_interval, text_table

_FEW_GROUPS = 5


def headline(metrics: dict[str, Any]) -> Result:
    basis = f"{metrics['events']:,} events in {metrics['recordings']:,} recordings"
    doubt = ("Too few test groups", f"With {metrics['groups']}, other recordings could give a very different figure.")
    if not metrics["events"]:
        basis = f"{metrics['hours']:.2f} hours with no event, in {metrics['recordings']:,} recordings"
        return Result("False alarms an hour", metrics["false_alarms_per_hour"], None, False, basis, is_error=True)
    remarks = [
        ("What counts", f"A found event is right if it has the label, and {_rule(metrics['tolerance'])}."),
        (
            f"{metrics['false_alarms_per_hour']:,.1f} false alarms an hour",
            f"{metrics['recall']:.1%} of events were found. Segment F1 is {metrics['segment_f1']:.1%}.",
        ),
    ]
    is_few = metrics["groups"] < _FEW_GROUPS
    return Result(
        "Event F1", metrics["event_f1"], metrics["event_f1_interval"], True, basis, doubt if is_few else None, remarks
    )


def panels(history: History, audio: bool) -> list[Panel]:
    judged = history.headline
    if judged is None:
        return []
    header, *rows = _class_rows(judged.figures)
    found = [Panel("Classes", table(header, rows), f"{judged.where}.", wide=True)]
    for excerpt, samples in _with_samples(judged.details.get("excerpts", [])) if audio else ():
        lanes = {name: excerpt[name] for name in ("true", "found")}
        picture = spectrogram(samples, excerpt["rate"], excerpt["start"], lanes, list(judged.figures["classes"]))
        title = f"{excerpt['kind'].capitalize()}: {excerpt['label']} at {excerpt['at']:.2f} s"
        found.append(Panel(title, picture + player(samples, excerpt["rate"]), f"{excerpt['id']}. {judged.where}."))
    return found


def text(metrics: dict[str, Any]) -> str:
    tolerance = metrics["tolerance"]
    segments = share_with_interval(metrics["segment_f1"], metrics["segment_f1_interval"])
    rows = {
        "Event F1": share_with_interval(metrics["event_f1"], metrics["event_f1_interval"]),
        "": f"An event is right if {_rule(tolerance)}.",
        "Segment F1": f"{segments}, in segments of {tolerance['segment_seconds']:g} s",
        "False alarms": f"{metrics['false_alarms_per_hour']:,.1f} an hour",
        "Events": f"{metrics['events']:,}, in {metrics['hours']:.2f} annotated hours",
        "Recordings": f"{metrics['recordings']:,}",
    }
    if not metrics["events"]:  # F1 is then 0, whatever the model does
        rows = {name: rows[name] for name in ("False alarms", "Events", "Recordings")}
    left_out = [f"Left out: {sentence}" for sentence in metrics["left_out"]]
    return "\n".join([aligned(rows), *left_out, "", text_table(_class_rows(metrics), justify="right")])


def _rule(tolerance: dict[str, Any]) -> str:
    end = "" if tolerance["onsets_only"] else ", and its end within that or a fifth of its length"
    return f"its start is within {tolerance['collar']:g} s{end}"


def _class_rows(metrics: dict[str, Any]) -> list[list[Any]]:
    if not metrics["events"]:
        rates = ([label, f"{scores['false_alarms_per_hour']:,.1f}"] for label, scores in metrics["classes"].items())
        return [["label", "false alarms an hour"], *rates]
    rows: list[list[Any]] = [
        ["label", "event F1", "precision", "recall", "segment F1", "false alarms an hour", "events"]
    ]
    for label, scores in metrics["classes"].items():
        shares = (f"{scores[key]:.3f}" for key in ("event_f1", "precision", "recall", "segment_f1"))
        rows.append([label, *shares, f"{scores['false_alarms_per_hour']:,.1f}", scores["events"]])
    return rows


def _with_samples(excerpts: list[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """Each file is decoded once. One that has since moved is passed over."""
    by_file = defaultdict(list)
    for number, excerpt in enumerate(excerpts):
        by_file[excerpt["path"], excerpt["rate"]].append(number)
    heard: dict[int, np.ndarray] = {}
    for (path, rate), numbers in by_file.items():
        spans = [(round(excerpts[n]["start"] * rate), round(excerpts[n]["end"] * rate)) for n in numbers]
        with suppress(AudioError):
            heard |= zip(numbers, AudioFile(Path(path), rate=rate).spans(spans), strict=True)
    return ((excerpts[number], heard[number]) for number in sorted(heard) if len(heard[number]))


PRESENTER = Presenter(headline=headline, text=text, panels=panels, paired_gain=paired_gain)
