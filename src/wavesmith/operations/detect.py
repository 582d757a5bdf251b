"""`detect`: one table of events, or label files for other tools."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wavesmith.apps.exchange.sheets import Mark
from wavesmith.apps.exchange.writing import label_files
from wavesmith.inference.execution import Plan, Writer
from wavesmith.inference.options import DetectOptions
from wavesmith.operations.names import RecordingNames
from wavesmith.operations.timed_outputs import LabelWriter, MarkTable, marks_of, refuse_verbatim
from wavesmith.options import only
from wavesmith.tasks.detector.model import Detection, DetectorModel

_COLUMNS = ("start", "end", "label", "confidence")


def plan(model: DetectorModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    work = model._detection(only(DetectOptions, options))
    writer: Writer = MarkTable(out, work, _COLUMNS, _marks, options, "events")
    if target := label_files(out, options.get("format"), inputs, _COLUMNS, {}):
        refuse_verbatim(options)
        writer = LabelWriter(target, work, _marks, RecordingNames(inputs), "events", work.method.rate / 2)
    return work.plan(inputs, writer, options.get("channel"))


def _marks(detection: Detection) -> list[Mark]:
    return [mark._replace(score=round(mark.score or 0, 3)) for mark in marks_of(detection.events)]
