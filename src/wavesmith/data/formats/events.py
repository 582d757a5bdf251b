"""What the readers and writers of timed labels share."""

from pathlib import Path
from typing import NamedTuple

from wavesmith.data.accents import composed
from wavesmith.data.formats.columns import ABSENT
from wavesmith.data.formats.tables import column_name
from wavesmith.data.formats.times import time_or_nan
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError, some_of
from wavesmith.timed import Annotation

ITS_OWN = ""
"""In place of a recording's name: the one that the file is named after."""


class EventFile(NamedTuple):
    marks: dict[str, list[Annotation]]
    """By recording, as the file names it."""
    groups: dict[str, str]


def one_cell(label: str) -> str:
    return " ".join(label.split())


def is_timed(cells: list[str]) -> bool:
    return len(cells) >= 2 and all(time_or_nan(cell) >= 0 for cell in cells[:2])


def checked(start: float, end: float, label: str, where: str) -> Annotation:
    if end < start:
        raise WavesmithError(f"{where}: the event ends at {end:g}, before its start, {start:g}.")
    return Annotation(start, end, composed(label.strip()))


def chosen_column(names: list[str], likely: list[str], kind: str, path: Path, options: ReadOptions) -> str:
    asked = options.label_column
    if asked and column_name(asked) in names:
        return column_name(asked)
    if asked and asked not in options.optional_columns:
        raise WavesmithError(f"--label-column {asked}: {path} has no such {kind}. It has {some_of(names, 30)}.")
    if len(likely) > 1:
        raise WavesmithError(f"{path}: which {kind} holds the events? Give --label-column: {some_of(likely, 30)}.")
    return likely[0] if likely else ABSENT
