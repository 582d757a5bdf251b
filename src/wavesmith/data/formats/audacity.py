"""Labels with no header: Audacity's START END LABEL, and DCASE's FILE [SCENE] START END LABEL."""

from collections.abc import Iterable
from itertools import dropwhile, takewhile
from pathlib import Path

from wavesmith.data.formats.events import ITS_OWN, EventFile, checked, event_time, is_time, may_hold_labels, one_cell
from wavesmith.data.formats.tables import Line, read_lines
from wavesmith.data.formats.tiers import unmarked
from wavesmith.errors import WavesmithError
from wavesmith.files import read_text
from wavesmith.timed import Annotation

_LINES_THAT_DECIDE = 30
_MOST_CELLS_BEFORE_TIMES = 2
_ROUNDING_SECONDS = 0.011


def audacity_text(annotations: Iterable[Annotation]) -> str:
    return "".join(f"{a.start:.6f}\t{a.end:.6f}\t{one_cell(a.name)}\n" for a in annotations)


def read_headerless(path: Path) -> EventFile | None:
    """None if most of its lines have no times. One slip among them is an error at its line."""
    lines = _lines(path)
    if not lines:
        return EventFile({ITS_OWN: []})
    first = _start_column(lines)
    if first is None:
        return None
    read = EventFile()
    events = []
    for number, cells in dropwhile(lambda line: _is_title(line, first), lines):
        where = f"{path}, line {number}"
        name = cells[0].replace("\\", "/") if first else ITS_OWN
        if first and not name:
            raise WavesmithError(f"{where}: names no recording.")
        read.marks.setdefault(name, [])
        if any(cells[first:]):
            start, end = (event_time(cell, where) for cell in [*cells[first:], ""][:2])
            events.append((name, start, end, cells[first + 2 :], where))
    column = _label_column([(end - start, rest) for _, start, end, rest, _ in events], path)
    for name, start, end, rest, where in events:
        read.marks[name].append(checked(start, end, unmarked("".join(rest[column : column + 1])).name, where))
    return read


def _lines(path: Path) -> list[Line]:
    """A line that starts with a backslash holds the frequencies of the label above it."""
    lines = read_lines(path, lambda first: _start_column(first) is not None)
    if lines is None:
        texts = enumerate(read_text(path).split("\n"), 1)
        lines = ((number, _words(text)) for number, text in texts if text.strip(" \t,;"))
    return [(number, _respaced(cells)) for number, cells in lines if cells and cells[0] != "\\"]


def _respaced(cells: list[str]) -> list[str]:
    """A line that was typed into a file of tabs may have spaces in their place."""
    return _words(cells[0]) if len(cells) == 1 and _has_times(cells[0].split(), 0) else cells


def _words(text: str) -> list[str]:
    """Where spaces divide the cells, the label is all that follows the numbers."""
    words = text.split()
    if not _has_times(words, 0):
        return words
    count = 2 + len(list(takewhile(lambda word: is_time(word) and not word.isdecimal(), words[2:])))
    return [*words[:count], " ".join(words[count:])]


def _has_times(cells: list[str], first: int) -> bool:
    return len(cells) >= first + 2 and is_time(cells[first]) and is_time(cells[first + 1])


def _start_column(lines: list[Line]) -> int | None:
    rows = [cells for _, cells in lines[:_LINES_THAT_DECIDE] if cells[0] != "\\"]
    for first in range(_MOST_CELLS_BEFORE_TIMES + 1):
        filled = [cells for cells in rows if any(cells[first + 1 :])]
        if filled and 2 * sum(_has_times(cells, first) for cells in filled) >= len(filled):
            return first
    return None


def _is_title(line: Line, first: int) -> bool:
    """A row with a mistyped time still has a digit where its times belong."""
    cells = line[1]
    if first:
        return not any(cells[1:]) and not Path(cells[0]).suffix[1:].isalnum()
    is_one_text = not any(cells[1:]) and not cells[0][0].isdecimal()
    return is_one_text or not any(map(str.isdecimal, "".join(cells[:2])))


def _label_column(events: list[tuple[float, list[str]]], path: Path) -> int:
    """Among the cells after the times, the first that holds no durations or other measurements."""
    width = max((len(rest) for _, rest in events), default=0)
    rows = [{str(column): cell for column, cell in enumerate(rest)} for _, rest in events]
    likely = []
    for column in range(width):
        filled = [(seconds, rest[column]) for seconds, rest in events if any(rest[column : column + 1])]
        are_durations = all(_is_duration(cell, seconds) for seconds, cell in filled)
        if not (are_durations and (len(filled) > 1 or column + 1 < width)) and may_hold_labels(str(column), rows):
            likely.append((column, all(is_time(cell) for _, cell in filled)))
    if len(likely) > 1 and likely[0][1]:
        raise WavesmithError(
            f"{path}: has numbers after its times, and no header. Which column holds the labels? "
            "Add a first line that names the columns: start, end, label and any others."
        )
    return likely[0][0] if likely else width


def _is_duration(cell: str, seconds: float) -> bool:
    if not is_time(cell):
        return False
    stated = event_time(cell, "")
    return abs(stated - seconds) < _ROUNDING_SECONDS or (stated > 9 and abs(stated - 1000 * seconds) <= 1)
