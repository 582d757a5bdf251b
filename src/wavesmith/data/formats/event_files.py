"""Timed labels as other tools write them: Audacity labels, Raven selection tables, TextGrids and DCASE tables."""

from collections.abc import Callable, Iterator
from pathlib import Path

from wavesmith.data.formats.audacity import read_headerless
from wavesmith.data.formats.columns import ABSENT, PATH_NAMES, Cells, Columns, choose_columns
from wavesmith.data.formats.events import ITS_OWN, EventFile, checked, is_timed
from wavesmith.data.formats.raven import is_raven_header, read_raven
from wavesmith.data.formats.tables import Row, read_table
from wavesmith.data.formats.textgrid import read_textgrid
from wavesmith.data.formats.times import parse_time
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError, some_of

SUFFIXES = frozenset({".txt", ".tsv", ".csv", ".textgrid", ".xlsx"})


def _rows(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[Row] | None:
    table = read_table(path, is_header)
    return table.rows if table else None


def read_event_file(path: Path, options: ReadOptions) -> EventFile | None:
    """None if it is of no such kind. `options.label_column` also names a TextGrid's tier."""
    if path.suffix.lower() == ".textgrid":
        return EventFile({ITS_OWN: read_textgrid(path, options)}, {})
    if (rows := _rows(path, is_raven_header)) is not None:
        return EventFile(read_raven(list(rows), path, options), {})
    if (rows := _rows(path, lambda names: not set(names).isdisjoint(PATH_NAMES) and not is_timed(names))) is not None:
        return _table(list(rows), path, options)
    if path.suffix.lower() == ".xlsx":
        return None
    return read_headerless(path)


def _table(rows: list[Row], path: Path, options: ReadOptions) -> EventFile | None:
    """A row with no times says that its recording has no event."""
    columns = choose_columns([row for _, row in rows], options, path) if rows else None
    if columns is None or ABSENT in (columns.start.name, columns.end.name if columns.duration.name == ABSENT else ""):
        return None
    if columns.in_samples:
        raise WavesmithError(f"{path}: its times count samples. Give the events' times in seconds.")
    if columns.label == ABSENT and (spare := _spare_columns(rows[0][1], columns)):
        raise WavesmithError(f"{path}: which column holds the labels? Give --label-column: {some_of(spare, 30)}.")
    read = EventFile({}, {})
    for number, row in rows:
        where = f"{path}, line {number}"
        name = row[columns.path].replace("\\", "/")
        own = read.marks.setdefault(name, [])
        read.groups[name] = row.get(columns.speaker, "")
        if row[columns.start.name]:
            start = parse_time(row[columns.start.name], where, columns.start.unit)
            last = columns.duration if columns.end.name == ABSENT else columns.end
            end = parse_time(row[last.name], where, last.unit) + (start if last is columns.duration else 0)
            own.append(checked(start, end, row.get(columns.label, ""), where))
    return read


def _spare_columns(row: Cells, columns: Columns) -> list[str]:
    used = (columns.path, columns.speaker, columns.start.name, columns.end.name, columns.duration.name, "")
    return [name for name in row if name not in used]
