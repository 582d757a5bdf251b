"""The tables that our commands write, read back row by row."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from wavesmith.data.formats.columns import Cells
from wavesmith.data.formats.roots import find_root
from wavesmith.data.formats.source_paths import SOURCE_PATH, located
from wavesmith.data.formats.tables import column_name, read_table
from wavesmith.data.formats.times import parse_time, time_or_nan
from wavesmith.data.recording import Recording, collector_paused
from wavesmith.errors import WavesmithError
from wavesmith.files import original_text

Kind = Literal["hits", "events", "classes", "anomalies", "values", "turns", "names"]

# Our own columns come before any that --keep-columns carried over, so the first of these decides.
_LABEL_COLUMNS = ("label", "speaker", "name", "value")
_SCORE_COLUMNS = ("confidence", "score")


class Row(NamedTuple):
    path: str
    """The recording's id."""
    source_path: str
    start: float | None
    """Seconds of the whole file. None is all of the recording."""
    end: float | None
    label: str
    """The class, the speaker or the value. It is empty if there is none."""
    score: float | None
    cells: Cells
    """The whole row as it was read, by `column_name`."""

    def recording(self, table: Path) -> Recording:
        """Its audio: the file, the channel and the stretch."""
        found = located(self.source_path, self.path, table)._replace(id=self.path, label=self.label)
        if self.start is None:
            return found
        return found._replace(start=self.start, end=self.end)


@dataclass(frozen=True)
class Results:
    path: Path
    header: list[str]
    """As it is written."""
    kind: Kind
    label_column: str | None
    score_column: str | None
    rows: list[Row]

    @property
    def has_times(self) -> bool:
        return {"start", "end"} <= set(map(column_name, self.header))


def read_results(path: Path) -> Results:
    """A table with no `source_path` has its recordings looked for as a manifest's are."""
    table = read_table(path, lambda names: "path" in names)
    if table is None:
        raise WavesmithError(f"{path}: has no column path. Give a table that a command such as detect or search wrote.")
    names = [column_name(name) for name in table.header]
    kind = kind_of(names)
    label_column = None if kind == "anomalies" else _first(names, _LABEL_COLUMNS)
    score_column = _first(names, _SCORE_COLUMNS)
    with collector_paused():
        rows = list(_rows(path, table.rows, label_column, score_column))
    if unplaced := [row.path for row in rows if not row.source_path]:
        root = find_root(path.parent, unplaced)
        rows = [row if row.source_path else row._replace(source_path=str(root / row.path)) for row in rows]
    return Results(path, table.header, kind, label_column, score_column, rows)


def _first(names: list[str], wanted: tuple[str, ...]) -> str | None:
    return next((name for name in names if name in wanted), None)


def kind_of(names: list[str]) -> Kind:
    first = _first(names, (*_LABEL_COLUMNS, "anomalous"))
    if first == "anomalous":
        return "anomalies"
    if first == "value":
        return "values"
    if {"label", "speaker", "recordings"} <= set(names):  # It is the table of people that `voices` writes.
        return "names"
    if first in ("speaker", "name"):
        return "turns" if "start" in names else "names"
    # A label that was typed while hits were reviewed comes after their score.
    if first is None or "score" in names[: names.index(first)]:
        return "hits"
    return "events" if "start" in names[: names.index(first)] else "classes"


def _rows(
    path: Path, lines: Iterator[tuple[int, Cells]], label_column: str | None, score_column: str | None
) -> Iterator[Row]:
    for number, written in lines:
        where = f"{path}, line {number}"
        cells = {name: original_text(cell) for name, cell in written.items()}
        if not cells["path"]:
            raise WavesmithError(f"{where}: has no path.")
        start, end = span_in(cells.get("start", ""), cells.get("end", ""), where)
        score = _score_in(cells.get(score_column or "", ""), where) if score_column else None
        label = cells[label_column] if label_column else ""
        yield Row(cells["path"], cells.get(SOURCE_PATH, ""), start, end, label, score, cells)


def span_in(start: str, end: str, where: str) -> tuple[float, float] | tuple[None, None]:
    if not start and not end:
        return None, None
    span = parse_time(start, where), parse_time(end, where)
    if span[1] < span[0]:
        raise WavesmithError(f"{where}: ends at {span[1]:g}, before its start, {span[0]:g}.")
    return span


def _score_in(cell: str, where: str) -> float | None:
    if not cell:
        return None
    score = time_or_nan(cell)  # It reads decimal commas too.
    if not math.isfinite(score):
        raise WavesmithError(f"{where}: its score, {cell!r}, is not a number.")
    return score
