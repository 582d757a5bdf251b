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
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.viewer import viewer
from wavesmith.tasks.detector.scoring import FEWEST_EVENTS, paired_gain
from wavesmith.text import aligned, share_with_interval, text_table

_FEW_GROUPS = 5


def headline(metrics: dict[str, Any]) -> Result:
    basis = f"{metrics['events']:,} events in {metrics['recordings']:,} recordings"
    doubt = ("Too few test groups", f"With {metrics['groups']}, other recordings could give a very different figure.")
    if not metrics["events"]:
        basis = f"{metrics['hours']:.2f} hours with no event, in {metrics['recordings']:,} recordings"
        return Result("False alarms an hour", metrics["false_alarms_per_hour"], None, False, basis, is_error=True)
    remarks = [("What counts", f"A found event is right if it has the label, and {_rule(metrics['tolerance'])}.")]
    if reason := _why_no_figure(metrics):
        return Result("Events found", _paired(metrics), None, False, f"of {basis}", ("No figure", reason), remarks)
    if metrics.get("partly_labelled"):
        doubt = ("Partly labelled", _unjudged(metrics))
        return Result("Marked events found", metrics["recall"], metrics["recall_interval"], True, basis, doubt, remarks)
    found = f"{metrics['recall']:.1%} of events were found. Segment F1 is {metrics['segment_f1']:.1%}."
    remarks.append((f"{metrics['false_alarms_per_hour']:,.1f} false alarms an hour", found))
    remarks += [(name, f"{sentence}.") for name, sentence in _mistakes(metrics).items()]
    if background := metrics.get("background"):
        remarks.append(("On background sound", f"{_background_text(background)}."))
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
    for column, parts in judged.figures.get("subgroups", {}).items():
        header, *rows = _figure_rows(column, parts)
        found.append(Panel(f"By {column}", table(header, rows), f"{judged.where}.", wide=True))
    for excerpt, samples in _with_samples(judged.details.get("excerpts", [])) if audio else ():
        lanes = {name: excerpt[name] for name in ("true", "found")}
        heard = viewer(samples, excerpt["rate"], excerpt["start"], lanes, list(judged.figures["classes"]))
        title = f"{excerpt['kind'].capitalize()}: {excerpt['label']} at {excerpt['at']:.2f} s"
        found.append(Panel(title, heard, f"{excerpt['id']}. {judged.where}."))
    return found


def text(metrics: dict[str, Any]) -> str:
    rows = _main_rows(metrics) | {
        "Events": f"{metrics['events']:,}, in {metrics['hours']:.2f} annotated hours",
        "Recordings": f"{metrics['recordings']:,}",
    }
    if "chosen" in metrics:
        rows["Chosen"] = metrics["chosen"]
    if background := metrics.get("background"):
        rows["Background"] = _background_text(background)
    left_out = [f"Left out: {sentence}" for sentence in metrics["left_out"]]
    tables = [_class_rows(metrics), *(_figure_rows(*entry) for entry in metrics.get("subgroups", {}).items())]
    return "\n\n".join(["\n".join([aligned(rows), *left_out]), *(text_table(own, justify="right") for own in tables)])


def _main_rows(metrics: dict[str, Any]) -> dict[str, str]:
    tolerance = metrics["tolerance"]
    rule = {"": f"An event is right if {_rule(tolerance)}."}
    alarms = {"False alarms": f"{metrics['false_alarms_per_hour']:,.1f} an hour"}
    if not metrics["events"]:  # F1 is then 0, whatever the model does
        return alarms
    if reason := _why_no_figure(metrics):
        return {"Events found": f"{_paired(metrics)} of {metrics['events']}", **rule, "No figure": reason}
    if metrics.get("partly_labelled"):
        recall = share_with_interval(metrics["recall"], metrics["recall_interval"])
        return {"Marked events found": recall, **rule, **_mistakes(metrics), "Not judged": _unjudged(metrics)}
    segments = share_with_interval(metrics["segment_f1"], metrics["segment_f1_interval"])
    return {
        "Event F1": share_with_interval(metrics["event_f1"], metrics["event_f1_interval"]),
        **rule,
        "Segment F1": f"{segments}, in segments of {tolerance['segment_seconds']:g} s",
        **alarms,
        **_mistakes(metrics),
    }


def _mistakes(metrics: dict[str, Any]) -> dict[str, str]:
    if "hits_on_nothing" not in metrics:  # Figures that an earlier release stored have none of these.
        return {}
    return {
        "Wrong hits": f"{metrics['hits_on_nothing']:,} on nothing, {metrics['mistimed_hits']:,} mistimed, and "
        f"{metrics['mislabelled_hits']:,} on an event of another class",
        "By overlap": f"Precision is {metrics['overlap_precision']:.1%} and recall {metrics['overlap_recall']:.1%}",
    }


def _why_no_figure(metrics: dict[str, Any]) -> str:
    if not metrics.get("held_out", True):
        return "The model was trained on these events."
    return "There are too few events to measure the model." if metrics["events"] < FEWEST_EVENTS else ""


def _paired(scores: dict[str, Any]) -> int:
    return round(scores["recall"] * scores["events"])


def _unjudged(metrics: dict[str, Any]) -> str:
    return f"{metrics['unjudged_hits']:,} more were found in unmarked audio, and may be right or wrong."


def _background_text(background: dict[str, Any]) -> str:
    rate = f"{background['false_alarms_per_hour']:,.1f} false alarms an hour"
    return f"{rate}: {background['false_alarms']:,} in {background['hours']:.2f} hours"


def _rule(tolerance: dict[str, Any]) -> str:
    end = "" if tolerance["onsets_only"] else ", and its end within that or a fifth of its length"
    return f"its start is within {tolerance['collar']:g} s{end}"


def _class_rows(metrics: dict[str, Any]) -> list[list[Any]]:
    classes = metrics["classes"]
    if not metrics["events"]:
        rates = ([label, f"{scores['false_alarms_per_hour']:,.1f}"] for label, scores in classes.items())
        return [["label", "false alarms an hour"], *rates]
    if _why_no_figure(metrics) or metrics.get("partly_labelled"):
        return [["label", "found", "events"], *([label, _paired(own), own["events"]] for label, own in classes.items())]
    return _figure_rows("label", classes)


def _figure_rows(name: str, parts: dict[str, dict[str, Any]]) -> list[list[Any]]:
    rows: list[list[Any]] = [[name, "event F1", "precision", "recall", "segment F1", "false alarms an hour", "events"]]
    for value, scores in parts.items():
        keys = ("event_f1", "precision", "recall", "segment_f1")
        shares = (f"{scores[key]:.3f}" if scores["events"] else "" for key in keys)
        rows.append([value, *shares, f"{scores['false_alarms_per_hour']:,.1f}", scores["events"]])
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
