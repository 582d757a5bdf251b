"""Raven's selection tables, which BirdNET writes too."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from wavesmith.data.formats.columns import PATH_NAMES
from wavesmith.data.formats.events import (
    ITS_OWN,
    EventFile,
    checked,
    chosen_column,
    event_time,
    may_hold_labels,
    one_cell,
    usual_label_columns,
)
from wavesmith.data.formats.tables import Row, column_name
from wavesmith.data.recording import ReadOptions, Recording
from wavesmith.errors import WavesmithError
from wavesmith.notices import Notice
from wavesmith.timed import Annotation

_START = "begin_time_(s)"
_END = "end_time_(s)"
_OFFSET = "file_offset_(s)"
_FILES = {"begin_path": "end_path", "begin_file": "end_file"}
_RAVENS_OWN = re.compile(r"selection|view|channel|confidence|score|occupancy|(?:begin|end|pfc)_.*")
"""The columns with no unit whose values need not look like measurements."""
_WRITTEN = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Annotation", "Confidence"),
)
_WRITTEN_ROW = re.compile(
    r"([0-9]+)\tSpectrogram 1\t[0-9]+(?:\t[0-9]+\.[0-9]{6}){2}\t0(?:\.0)?\t[0-9.]+\t[^\t]+\t[01]\.[0-9]{3}"
)


def raven_text(annotations: Iterable[Annotation], highest_hz: float) -> str:
    lines = ["\t".join(_WRITTEN)]
    for number, a in enumerate(annotations, 1):
        box = f"{(a.channel or 0) + 1}\t{a.start:.6f}\t{a.end:.6f}\t0.0\t{highest_hz:.1f}"
        confidence = "" if a.score is None else f"{a.score:.3f}"
        lines.append(f"{number}\tSpectrogram 1\t{box}\t{one_cell(a.name)}\t{confidence}")
    return "\n".join(lines) + "\n"


def has_our_form(text: str) -> bool:
    """Whether `raven_text` could have written it. Raven and spreadsheets save the numbers otherwise."""
    header, *lines = text.removesuffix("\n").split("\n")
    rows = map(_WRITTEN_ROW.fullmatch, lines)
    return header == "\t".join(_WRITTEN) and all(row and int(row[1]) == n for n, row in enumerate(rows, 1))


def is_raven_header(names: list[str]) -> bool:
    """A table that names its recordings in a column of another kind is not read as Raven's."""
    has_other_paths = _FILES.keys().isdisjoint(names) and not set(names).isdisjoint(PATH_NAMES)
    return _START in names and _END in names and not has_other_paths


def raven_label_column(rows: list[dict[str, str]], path: Path, options: ReadOptions) -> str:
    names = list(rows[0])
    others = [name for name in names if not _RAVENS_OWN.fullmatch(name) and may_hold_labels(name, rows)]
    return chosen_column(names, usual_label_columns(names, rows) or others, "column", path, options)


def read_raven(rows: list[Row], path: Path, options: ReadOptions) -> EventFile:
    if not rows:
        return EventFile({ITS_OWN: []})
    cells = [row for _, row in rows]
    names = list(cells[0])
    label = raven_label_column(cells, path, options)
    file_column = next((name for name in _FILES if name in names), "")
    if file_column and len({row[file_column] for row in cells}) > 1 and _OFFSET not in names:
        raise WavesmithError(
            f"{path}: spans several files. Add Raven's measurement File Offset (s), and save it again."
        )
    read = EventFile()
    # Raven writes a selection once for each view, and joined tables use a number again.
    identity = [name for name in ("selection", file_column, _START, _END, label) if name and name in names]
    selections = {tuple(row[name] for name in identity): (number, row) for number, row in rows}
    for number, row in selections.values():
        where = f"{path}, line {number}"
        name = row[file_column].replace("\\", "/") if file_column else ITS_OWN
        if file_column and not name:
            raise WavesmithError(f"{where}: names no recording.")
        start, end = (event_time(row[column], where) for column in (_START, _END))
        mark = checked(start, end, row.get(label, ""), where)
        if file_column and _OFFSET in names:
            offset = event_time(row[_OFFSET], where)
            mark = replace(mark, start=offset, end=mark.end + (offset - mark.start))
        own = read.marks.setdefault(name, [])
        read.described[name] = Recording(name, name, speaker=row.get(column_name(options.group_column or "\0"), ""))
        last = _end_file(row, name)
        if last:
            read.crossings.append((name, last, mark))
        else:
            own.append(mark)
    if not file_column and "selection" in names and len({row["selection"] for row in cells}) < len(selections):
        text = f"{path}: uses selection numbers twice, as joined tables do. All its rows were read as one recording's."
        read.warnings.append(Notice("labels", text))
    return read


def _end_file(row: dict[str, str], first: str) -> str:
    """The file in which a selection ends, if that is not the one in which it starts."""
    last = next((row[name] for name in _FILES.values() if row.get(name)), "").replace("\\", "/")
    return last if first and last and Path(last).name != Path(first).name else ""
