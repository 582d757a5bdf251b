"""What the readers and writers of timed labels share."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wavesmith.data.accents import composed
from wavesmith.data.formats.columns import ABSENT, Cells
from wavesmith.data.formats.tables import column_name
from wavesmith.data.formats.times import parse_time, time_or_nan
from wavesmith.data.names import kind_of_measure
from wavesmith.data.recording import ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.timed import Annotation

ITS_OWN = ""
"""In place of a recording's name: the one that the file is named after."""
LABEL_NAMES = ("annotation", "species", "label", "class", "common_name")

_NUMBERS = re.compile(r"[-+0-9.,;:eE ]+|-?(?:nan|inf|infinity)", re.IGNORECASE)


@dataclass
class EventFile:
    """Each dictionary is by recording, as the file names it."""

    marks: dict[str, list[Annotation]] = field(default_factory=dict)
    doubtful: dict[str, list[Annotation]] = field(default_factory=dict)
    """Stretches that are neither events nor free of them."""
    rejected: dict[str, list[Annotation]] = field(default_factory=dict)
    """Stretches that a reviewer said are not their label or, if they have none, not any."""
    is_reviewed: bool = False
    """Whether it is a table of verdicts, which says nothing of whatever it does not list."""
    described: dict[str, Recording] = field(default_factory=dict)
    """What a table says of the recording itself: its path, group, part and channel, and perhaps cells."""
    crossings: list[tuple[str, str, Annotation]] = field(default_factory=list)
    """Events that start in one recording and end in the next, in the seconds of the first."""
    media: str = ""
    """The audio that the file is linked to, in case none has the file's own name."""
    is_ours: bool = False
    """Whether it has the column `source_path`, and so says exactly where its recordings are."""
    warnings: list[str] = field(default_factory=list)


def one_cell(label: str) -> str:
    return " ".join(label.split())


def is_time(cell: str) -> bool:
    return math.isfinite(time_or_nan(cell))


def event_time(text: str, where: str, unit: str | None = None) -> float:
    """Editors let a label start before the sound does, so this may be negative."""
    seconds = time_or_nan(text, unit)
    return seconds if math.isfinite(seconds) else parse_time(text, where, unit)


def checked(start: float, end: float, label: str, where: str) -> Annotation:
    if end < start:
        raise WavesmithError(f"{where}: the event ends at {end:g}, before its start, {start:g}.")
    return Annotation(max(0.0, start), max(0.0, end), composed(label.strip()))


def may_hold_labels(column: str, rows: Sequence[Cells]) -> bool:
    """Measurements, dates and times do not. Nor do any numbers under a name with a unit."""
    values = [row[column] for row in rows if row.get(column)]
    if all(map(_NUMBERS.fullmatch, values)):
        has_unit = "(" in column or "[" in column or column.endswith(("_hz", "_khz", "_db"))
        if has_unit or any(re.search(r"[.,][0-9]*[1-9]|[0-9];", value) for value in values):
            return False
    return bool(column) and kind_of_measure(values) is None


def usual_label_columns(names: Sequence[str], rows: Sequence[Cells]) -> list[str]:
    """Of several, those that are in use."""
    usual = [name for name in names if name in LABEL_NAMES]
    return [name for name in usual if any(row[name] for row in rows)] or usual[:1]


def chosen_column(names: list[str], likely: list[str], kind: str, path: Path, options: ReadOptions) -> str:
    asked = options.label_column
    if asked and column_name(asked) in names:
        return column_name(asked)
    if asked and asked not in options.optional_columns:
        raise WavesmithError(f"--label-column {asked}: {path} has no such {kind}. It has {some_of(names, 30)}.")
    if len(likely) > 1:
        raise WavesmithError(f"{path}: which {kind} holds the events? Give --label-column: {some_of(likely, 30)}.")
    return likely[0] if likely else ABSENT
