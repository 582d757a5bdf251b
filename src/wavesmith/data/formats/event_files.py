"""Timed labels as other tools write them: Audacity labels, Raven selection tables, TextGrids and DCASE tables."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wavesmith.data.accents import composed
from wavesmith.data.formats.columns import ABSENT, PATH_NAMES, Cells, Columns, choose_columns
from wavesmith.data.formats.tables import Row, column_name, read_rows
from wavesmith.data.formats.times import parse_time, time_or_nan
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_text

SUFFIXES = frozenset({".txt", ".tsv", ".csv", ".textgrid", ".xlsx"})
ITS_OWN = ""
"""In place of a recording's name: the one that the file is named after."""

_RAVEN_START = "begin_time_(s)"
_RAVEN_END = "end_time_(s)"
_RAVEN_OFFSET = "file_offset_(s)"
_RAVEN_FILES = ("begin_path", "begin_file")
_RAVEN_OWN = {"", "selection", "view", "channel", "confidence", "end_path", "end_file", *_RAVEN_FILES}
_RAVEN_LABELS = ("annotation", "species", "label", "class", "common_name")
_TEXTGRID_TOKEN = re.compile(r'"((?:[^"]|"")*)"|\[[0-9]*\]|![^\n]*|(-?[0-9.]+(?:[eE][-+]?[0-9]+)?)')


class Mark(NamedTuple):
    start: float
    end: float
    label: str


class EventFile(NamedTuple):
    marks: dict[str, list[Mark]]
    """By recording, as the file names it."""
    groups: dict[str, str]


def read_event_file(path: Path, options: ReadOptions) -> EventFile | None:
    """None if it is of no such kind. `options.label_column` also names a TextGrid's tier."""
    if path.suffix.lower() == ".textgrid":
        return EventFile({ITS_OWN: _textgrid(path, options)}, {})
    if (rows := read_rows(path, lambda names: _RAVEN_START in names and _RAVEN_END in names)) is not None:
        return EventFile(_raven(list(rows), path, options), {})
    if (
        rows := read_rows(path, lambda names: not set(names).isdisjoint(PATH_NAMES) and not _is_timed(names))
    ) is not None:
        return _table(list(rows), path, options)
    if path.suffix.lower() == ".xlsx":
        return None
    return _headerless(path)


def audacity_text(marks: Iterable[Mark]) -> str:
    return "".join(f"{start:.6f}\t{end:.6f}\t{_one_cell(label)}\n" for start, end, label in marks)


def raven_text(marks: Iterable[Mark], confidences: Iterable[float], highest_hz: float) -> str:
    measures = "Begin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
    header = f"Selection\tView\tChannel\t{measures}\tAnnotation\tConfidence\n"
    return header + "".join(
        f"{number}\tSpectrogram 1\t1\t{start:.6f}\t{end:.6f}\t0\t{highest_hz:g}\t{_one_cell(label)}\t{confidence:.3f}\n"
        for number, ((start, end, label), confidence) in enumerate(zip(marks, confidences, strict=True), 1)
    )


def _one_cell(label: str) -> str:
    return " ".join(label.split())


def _is_timed(cells: list[str]) -> bool:
    return len(cells) >= 2 and all(time_or_nan(cell) >= 0 for cell in cells[:2])


def _mark(start: float, end: float, label: str, where: str) -> Mark:
    if end < start:
        raise WavesmithError(f"{where}: the event ends at {end:g}, before its start, {start:g}.")
    return Mark(start, end, composed(label.strip()))


def _headerless(path: Path) -> EventFile | None:
    """Audacity's START END LABEL, or DCASE's FILE START END LABEL. A line that starts with \\ holds frequencies."""
    lines = [(n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip() and line[0] != "\\"]
    rows = [(n, line.split("\t") if "\t" in line else line.split(maxsplit=2)) for n, line in lines]
    marks: dict[str, list[Mark]] = {}
    if not rows or _is_timed(rows[0][1]):
        marks[ITS_OWN] = []
        rows = [(number, [ITS_OWN, *cells]) for number, cells in rows]
    elif not _is_timed(rows[0][1][1:]):
        return None
    for number, (name, *cells) in rows:
        where = f"{path}, line {number}"
        own = marks.setdefault(name, [])
        if name and not "".join(cells).strip():
            continue
        start, end, label, *_ = [*cells, "", "", ""]
        own.append(_mark(parse_time(start, where), parse_time(end, where), label, where))
    return EventFile(marks, {})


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
            own.append(_mark(start, end, row.get(columns.label, ""), where))
    return read


def _spare_columns(row: Cells, columns: Columns) -> list[str]:
    used = (columns.path, columns.speaker, columns.start.name, columns.end.name, columns.duration.name, "")
    return [name for name in row if name not in used]


def _raven(rows: list[Row], path: Path, options: ReadOptions) -> dict[str, list[Mark]]:
    if not rows:
        return {ITS_OWN: []}
    names = list(rows[0][1])
    own_columns = [name for name in names if name not in _RAVEN_OWN and "(" not in name]
    usual = [name for name in own_columns if name in _RAVEN_LABELS]
    column = _chosen(names, usual or own_columns, "column", path, options)
    file_column = next((name for name in _RAVEN_FILES if name in names), None)
    is_sequence = file_column is not None and len({row[file_column] for _, row in rows}) > 1
    if is_sequence and _RAVEN_OFFSET not in names:
        raise WavesmithError(
            f"{path}: spans several files. Add Raven's measurement File Offset (s), and save it again."
        )
    marks: dict[str, list[Mark]] = {}
    # Raven writes a selection once for each view.
    for number, row in {row.get("selection") or str(number): (number, row) for number, row in rows}.values():
        where = f"{path}, line {number}"
        start, end = (parse_time(row[name], where) for name in (_RAVEN_START, _RAVEN_END))
        shift = parse_time(row[_RAVEN_OFFSET], where) - start if file_column and _RAVEN_OFFSET in names else 0.0
        name = row[file_column].replace("\\", "/") if file_column else ITS_OWN
        marks.setdefault(name, []).append(_mark(start + shift, end + shift, row.get(column, ""), where))
    return marks


def _chosen(names: list[str], likely: list[str], kind: str, path: Path, options: ReadOptions) -> str:
    asked = options.label_column
    if asked and column_name(asked) in names:
        return column_name(asked)
    if asked and asked not in options.optional_columns:
        raise WavesmithError(f"--label-column {asked}: {path} has no such {kind}. It has {some_of(names, 30)}.")
    if len(likely) > 1:
        raise WavesmithError(f"{path}: which {kind} holds the events? Give --label-column: {some_of(likely, 30)}.")
    return likely[0] if likely else ABSENT


def _textgrid(path: Path, options: ReadOptions) -> list[Mark]:
    try:
        tiers = list(_interval_tiers(read_text(path)))
    except (StopIteration, RuntimeError, ValueError) as error:
        raise WavesmithError(f"{path}: is cut short, or is not a TextGrid that Praat saved as text.") from error
    names = list(dict.fromkeys(name for name, _ in tiers))
    if not names:
        raise WavesmithError(f"{path}: has no interval tier. Points have no length to learn from.")
    chosen = _chosen(names, names, "interval tier", path, options)
    return [_mark(*mark, str(path)) for name, marks in tiers if name == chosen for mark in marks if mark.label.strip()]


def _interval_tiers(text: str) -> Iterator[tuple[str, list[Mark]]]:
    """The long form and the short one hold the same texts and numbers, in the same order."""
    matches = (match for match in _TEXTGRID_TOKEN.finditer(text) if match.lastindex)
    tokens = (match[match.lastindex or 0].replace('""', '"') for match in matches)
    _, kind, _, _, tier_count = (next(tokens) for _ in range(5))
    if kind != "TextGrid":
        raise ValueError(kind)
    for _ in range(int(tier_count)):
        kind, name, _, _, count = (next(tokens) for _ in range(5))
        has_intervals = kind == "IntervalTier"
        entries = [[next(tokens) for _ in range(3 if has_intervals else 2)] for _ in range(int(count))]
        if has_intervals:
            yield column_name(name), [Mark(abs(float(start)), float(end), label) for start, end, label in entries]
