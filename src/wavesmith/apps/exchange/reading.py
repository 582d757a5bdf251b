"""Reading a label file whole: every tier, channel and column. Training reads only the events that it needs."""

import re
from pathlib import Path
from typing import NamedTuple

from wavesmith.apps.exchange.sheets import EVENTS_TIER, SPEECH, TEXT, Mark
from wavesmith.data.formats.elan import read_elan_tiers
from wavesmith.data.formats.event_files import read_event_file
from wavesmith.data.formats.events import ITS_OWN, checked, event_time, is_time
from wavesmith.data.formats.raven import is_raven_header, raven_label_column
from wavesmith.data.formats.tables import column_name
from wavesmith.data.formats.textgrid import read_textgrid_tiers
from wavesmith.data.formats.tiers import Tiers, unmarked
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_text

SUFFIXES = frozenset({".txt", ".eaf", ".textgrid"})

_RAVEN_TIMES = ("begin_time_(s)", "end_time_(s)")
_RAVEN_BAND = {"low_freq_(hz)": "low_hz", "high_freq_(hz)": "high_hz"}
_RAVEN_KNOWN = ("selection", "view", "channel", "confidence", "delta_time_(s)", *_RAVEN_TIMES)
_AUDACITY_LINE = re.compile(r"(\\|[-0-9.,]+)\t([-0-9.,]+)(?:\t([^\t]*))?")


class LabelFile(NamedTuple):
    marks: list[Mark]
    are_turns: bool = False
    media: str = ""
    """The recording that it links to."""


def read_label_file(path: Path, are_turns: bool | None, column: str | None, highest_hz: float) -> LabelFile | None:
    """None if it holds no labels. `are_turns` is None, and `highest_hz` 0, for a file that has no record."""
    if path.suffix.lower() == ".eaf":
        tiers, media = read_elan_tiers(path)
        return _from_tiers(tiers, are_turns, column, path)._replace(media=media)
    if path.suffix.lower() == ".textgrid":
        return _from_tiers(read_textgrid_tiers(path), are_turns, column, path)
    # These tools quote nothing, so a label is all that stands between two tabs.
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    header = list(map(column_name, lines[0][1].split("\t"))) if lines else []
    if is_raven_header(header):
        return LabelFile(_from_raven(header, lines[1:], path, column, highest_hz))
    if all(_AUDACITY_LINE.fullmatch(line) for _, line in lines):
        return LabelFile(_from_audacity(lines, path))
    read = read_event_file(path, ReadOptions(label_column=column))
    if read is None:
        return None
    if ITS_OWN not in read.marks:
        raise _of_several(path)
    return LabelFile([Mark(own.start, own.end, own.name) for own in read.marks[ITS_OWN]])


def _from_tiers(tiers: Tiers, are_turns: bool | None, column: str | None, path: Path) -> LabelFile:
    if column:
        chosen = {name: own for name, own in tiers.items() if column_name(unmarked(name).name) == column_name(column)}
        if not chosen:
            raise WavesmithError(f"--label-column {column}: {path} has no such tier. It has {some_of(tiers, 30)}.")
        tiers = chosen
        are_turns = False
    if are_turns is None:
        names = {unmarked(name).name for name in tiers}
        has_text = any(own.name not in ("", SPEECH) for annotations in tiers.values() for own in annotations)
        are_turns = EVENTS_TIER not in names and (len(names) > 1 or not has_text)
    marks = []
    for tier, annotations in tiers.items():
        name, channel = unmarked(tier)
        for own in annotations:
            if are_turns:
                cells = {TEXT: "" if own.name == SPEECH else own.name}
                marks.append(Mark(own.start, own.end, name, None, channel, cells))
            elif name == EVENTS_TIER or column:
                marks.append(Mark(own.start, own.end, own.name, None, channel))
            else:
                marks.append(Mark(own.start, own.end, own.name or name, None, channel, {"tier": name}))
    return LabelFile(marks, are_turns)


def _from_audacity(lines: list[tuple[int, str]], path: Path) -> list[Mark]:
    """A line that starts with a backslash holds the frequencies of the label above it."""
    marks: list[Mark] = []
    for number, line in lines:
        where = f"{path}, line {number}"
        first, second, text = [*line.split("\t"), ""][:3]
        if first == "\\" and marks:
            marks[-1] = marks[-1]._replace(cells={"low_hz": second, "high_hz": text})
        else:
            own = checked(event_time(first, where), event_time(second, where), text, where)
            label, channel = unmarked(own.name)
            marks.append(Mark(own.start, own.end, label, None, channel))
    return marks


def _from_raven(
    header: list[str], lines: list[tuple[int, str]], path: Path, column: str | None, highest_hz: float
) -> list[Mark]:
    blank = dict.fromkeys(header, "")
    rows = {number: blank | dict(zip(header, line.split("\t"), strict=False)) for number, line in lines}
    if not rows:
        return []
    if any(len({row.get(name) for row in rows.values()}) > 1 for name in ("begin_file", "begin_path")):
        raise _of_several(path)
    label = raven_label_column(list(rows.values()), path, ReadOptions(label_column=column))
    selections: dict[object, Mark] = {}
    for number, row in rows.items():
        where = f"{path}, line {number}"
        start, end = (event_time(row[name], where) for name in _RAVEN_TIMES)
        own = checked(start, end, row.get(label, ""), where)
        cells = {_RAVEN_BAND.get(name, name): cell for name, cell in row.items() if name not in (*_RAVEN_KNOWN, label)}
        band = [cells.get(name, "") for name in _RAVEN_BAND.values()]
        if all(map(is_time, band)) and [round(event_time(hz, where)) for hz in band] == [0, round(highest_hz)]:
            cells |= dict.fromkeys(_RAVEN_BAND.values(), "")
        score = event_time(row["confidence"], where) if is_time(row.get("confidence", "")) else None
        channel = int(row["channel"]) - 1 if row.get("channel", "").isdecimal() else None
        # Raven writes a selection once for each view.
        key = (row.get("selection", number), start, end, own.name, channel)
        known = selections[key].cells if key in selections else {}
        cells = {name: cell for name, cell in cells.items() if name and cell}
        selections[key] = Mark(own.start, own.end, own.name, score, channel, {**known, **cells})
    marks = list(selections.values())
    # Raven has no way to say "all channels", and calls that the first.
    return marks if any(mark.channel for mark in marks) else [mark._replace(channel=None) for mark in marks]


def _of_several(path: Path) -> WavesmithError:
    return WavesmithError(f"{path}: holds the labels of several recordings. `convert` reads one file for each.")
