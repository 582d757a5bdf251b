"""Telling which kind of timed labels a file holds."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wavesmith.data.formats.audacity import read_headerless
from wavesmith.data.formats.columns import has_times
from wavesmith.data.formats.elan import read_elan
from wavesmith.data.formats.event_tables import read_event_table
from wavesmith.data.formats.events import EventFile, is_time
from wavesmith.data.formats.manifests import names_recordings
from wavesmith.data.formats.raven import is_raven_header, read_raven
from wavesmith.data.formats.tables import Row, Table, column_name, read_json_lines, read_table
from wavesmith.data.formats.textgrid import read_textgrid
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError

SUFFIXES = frozenset({".txt", ".tsv", ".csv", ".ann", ".textgrid", ".eaf", ".xlsx", ".jsonl"})


def read_event_file(path: Path, options: ReadOptions) -> EventFile | None:
    """None if it is of no such kind. `options.label_column` also names a tier."""
    suffix = path.suffix.lower()
    if suffix == ".textgrid":
        return read_textgrid(path, options)
    if suffix == ".eaf":
        return read_elan(path, options)
    table = _table(path)
    if table is None:
        return None if suffix in (".xlsx", ".jsonl") else read_headerless(path)
    names = [column_name(name) for name in table.header]
    if is_raven_header(names):
        return read_raven(list(table.rows), path, options)
    return read_event_table(table, path, options) if has_times(names) else None


def has_header_of_events(path: Path) -> bool:
    with suppress(WavesmithError):
        table = _table(path)
        return table is not None and has_times([column_name(name) for name in table.header])
    return False


def _table(path: Path) -> Table | None:
    if path.suffix.lower() == ".jsonl":
        return _as_table(read_json_lines(path))
    return read_table(path, _is_header)


def _is_header(names: list[str]) -> bool:
    """A manifest's header counts too, so that its rows are not taken for events with no header."""
    return not any(map(is_time, names)) and (has_times(names) or (names_recordings(names) and not _is_title(names)))


def _is_title(names: list[str]) -> bool:
    return sum(map(bool, names)) < 2


def _as_table(lines: Iterable[Row]) -> Table:
    rows = list(lines)
    blank = dict.fromkeys((name for _, row in rows for name in row), "")
    return Table(list(blank), ((number, blank | row) for number, row in rows))
