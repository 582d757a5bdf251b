"""Raven's selection tables."""

from collections.abc import Iterable
from pathlib import Path

from wavesmith.data.formats.events import ITS_OWN, checked, chosen_column, one_cell
from wavesmith.data.formats.tables import Row
from wavesmith.data.formats.times import parse_time
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.timed import Annotation

_RAVEN_START = "begin_time_(s)"
_RAVEN_END = "end_time_(s)"
_RAVEN_OFFSET = "file_offset_(s)"
_RAVEN_FILES = ("begin_path", "begin_file")
_RAVEN_OWN = {"", "selection", "view", "channel", "confidence", "end_path", "end_file", *_RAVEN_FILES}
_RAVEN_LABELS = ("annotation", "species", "label", "class", "common_name")

_WRITTEN = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Annotation", "Confidence"),
)


def raven_text(annotations: Iterable[Annotation], highest_hz: float) -> str:
    lines = ["\t".join(_WRITTEN)]
    for number, a in enumerate(annotations, 1):
        box = f"{(a.channel or 0) + 1}\t{a.start:.6f}\t{a.end:.6f}\t0\t{highest_hz:g}"
        confidence = "" if a.score is None else f"{a.score:.3f}"
        lines.append(f"{number}\tSpectrogram 1\t{box}\t{one_cell(a.name)}\t{confidence}")
    return "\n".join(lines) + "\n"


def is_raven_header(names: list[str]) -> bool:
    return _RAVEN_START in names and _RAVEN_END in names


def read_raven(rows: list[Row], path: Path, options: ReadOptions) -> dict[str, list[Annotation]]:
    if not rows:
        return {ITS_OWN: []}
    names = list(rows[0][1])
    own_columns = [name for name in names if name not in _RAVEN_OWN and "(" not in name]
    usual = [name for name in own_columns if name in _RAVEN_LABELS]
    column = chosen_column(names, usual or own_columns, "column", path, options)
    file_column = next((name for name in _RAVEN_FILES if name in names), None)
    is_sequence = file_column is not None and len({row[file_column] for _, row in rows}) > 1
    if is_sequence and _RAVEN_OFFSET not in names:
        raise WavesmithError(
            f"{path}: spans several files. Add Raven's measurement File Offset (s), and save it again."
        )
    marks: dict[str, list[Annotation]] = {}
    # Raven writes a selection once for each view.
    for number, row in {row.get("selection") or str(number): (number, row) for number, row in rows}.values():
        where = f"{path}, line {number}"
        start, end = (parse_time(row[name], where) for name in (_RAVEN_START, _RAVEN_END))
        shift = parse_time(row[_RAVEN_OFFSET], where) - start if file_column and _RAVEN_OFFSET in names else 0.0
        name = row[file_column].replace("\\", "/") if file_column else ITS_OWN
        marks.setdefault(name, []).append(checked(start + shift, end + shift, row.get(column, ""), where))
    return marks
