"""The text that a data logger writes: a title, a header, and then a row of numbers for each sample."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

FEWEST_ROWS = 16
HEAD_BYTES = 1 << 16
_SEPARATORS = ("\t", ";", "|", ",", " ")
_FIRST_LINES = 400
_RUN = 4
"""The samples start where this many rows in succession have one form."""
_MOST_FOOTER_LINES = 10
_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?|nan|inf)", re.IGNORECASE)
_CLOCK = re.compile(r"([0-9]{1,2}):([0-9]{2}):([0-9]{2})(?:[.,:]([0-9]+))?")
_FILE_NAME = re.compile(r"\S\.[a-z][a-z0-9]{1,4}$|\S\.3gp$", re.IGNORECASE)
_DAY_SECONDS = 86_400


class Layout(NamedTuple):
    separator: str
    first_line: int
    """That of the first sample, counted from 0."""
    form: str
    """A letter for each cell of a row: n for a number, c for a clock time, t for text, and e for an empty one."""
    names: list[str]
    """Each column's header, with any line of units. They are empty if there is no header."""
    title: list[str]
    """The lines above the header."""


class Column(NamedTuple):
    name: str
    values: np.ndarray
    is_clock: bool = False
    """Whether its cells were clock times, which are now seconds."""


def find_layout(lines: list[str]) -> Layout | None:
    """From a file's first lines. None unless they hold many rows of numbers, and no names of files."""
    lines = lines[:_FIRST_LINES]
    found = [layout for separator in _SEPARATORS if (layout := _layout_under(separator, lines))]
    for layout in found:
        if any(_FILE_NAME.search(cell) for cell in _cells(lines[layout.first_line], layout.separator)):
            return None
    # A comma may be a decimal mark, so any other separator that divides the rows comes first.
    divided = [layout for layout in found if len(layout.form) > 1]
    if divided and divided[0].separator != ",":
        return divided[0]
    # Then a header of one name shows that the comma divides nothing.
    named = [layout for layout in (*divided, *found) if any(layout.names)]
    return next(iter([*named, *divided, *found]), None)


def read_columns(lines: list[str], layout: Layout) -> tuple[list[Column], str]:
    """The columns of numbers and of clock times, and a warning if there is cause. Raises ValueError for a bad row."""
    numbers = [number for number in range(layout.first_line, len(lines)) if _is_filled(lines[number])]
    rows = list(_rows((lines[number] for number in numbers), layout.separator))
    unread = 0
    while unread < _MOST_FOOTER_LINES and not _form_of(rows[-1]).startswith(layout.form.rstrip("te")):
        rows.pop()
        unread += 1
    columns = []
    for place, kind in enumerate(layout.form):
        if kind in "nc":
            cells = [row[place] if place < len(row) else "" for row in rows]
            values = _values(cells, kind, numbers)
            columns.append(Column(layout.names[place], values, kind == "c"))
    if wide := [number for number, row in zip(numbers, rows, strict=False) if "".join(row[len(layout.form) :]).strip()]:
        raise ValueError(f"line {wide[0] + 1} has more cells than the rows before it")
    if layout.separator == "," and not any(layout.names) and _may_be_decimals(rows):
        raise ValueError("its commas may be decimal marks, or may divide two columns. Add a header that names each")
    return columns, f"ends with {unread} line(s) that are not samples, which were left out" if unread else ""


def _layout_under(separator: str, lines: list[str]) -> Layout | None:
    filled = [number for number, line in enumerate(lines) if _is_filled(line)]
    try:
        rows = [_cells(lines[number], separator) for number in filled]
    except csv.Error:
        return None
    forms = list(map(_form_of, rows))
    counts = Counter(form for form in forms if "n" in form)
    if not counts or max(counts.values()) < FEWEST_ROWS:
        return None
    form = max(counts, key=counts.__getitem__)
    first = next((row for row in range(len(rows)) if forms[row : row + _RUN] == [form] * _RUN), None)
    if first is None:
        return None
    # A blank cell among the first samples must not hide the header above them.
    while first and len(forms[first - 1]) <= len(form) and _is_damaged_row(forms[first - 1], form):
        first -= 1
    if _is_numbering(rows[first], rows[first + 1]):
        return Layout(separator, filled[first + 1], form, [""] * len(form), lines[: filled[first]])
    above = [number for number in range(filled[first]) if lines[number].strip()]
    names = [""] * len(form)
    for _ in range(2):  # A line of units may stand under the names.
        header = _header_cells(lines[above[-1]], separator, len(form)) if above else None
        if header is None:
            break
        names = [f"{upper} {lower}".strip() for upper, lower in zip(header, names, strict=True)]
        above.pop()
    return Layout(separator, filled[first], form, names, [lines[number] for number in above])


def _is_damaged_row(own: str, form: str) -> bool:
    return len(own) == len(form) and "n" in own and all(a in (b, "e") for a, b in zip(own, form, strict=True))


def _header_cells(line: str, separator: str, width: int) -> list[str] | None:
    text = line.lstrip("#%/ ")
    cells = _cells(re.sub(r" +(?=[(\[])", "", text) if separator == " " else text, separator)
    while len(cells) > width and not cells[-1]:
        cells.pop()
    if len(cells) != width or "n" in _form_of(cells) or re.search(r"[:=]\s*[0-9]|[0-9]\s*k?hz", text, re.IGNORECASE):
        return None
    return cells


def _is_numbering(row: list[str], following: list[str]) -> bool:
    """pandas heads unnamed columns with 0, 1, 2 and so on."""
    is_counting = row == [str(number) for number in range(len(row))]
    return is_counting and (len(row) > 1 or not following[0].lstrip("-").isdecimal())


def _may_be_decimals(rows: list[list[str]]) -> bool:
    if not all(len(row) == 2 and row[0].lstrip("-").isdecimal() and row[1].isdecimal() for row in rows):
        return False
    return not (np.diff([int(row[0]) for row in rows]) > 0).all()


def _is_filled(line: str) -> bool:
    return bool(line.strip(' \t;,"')) and not line.startswith(("#", "%", "//"))


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        return map(str.split, lines)
    return csv.reader((line.replace("\0", "") for line in lines), delimiter=separator, skipinitialspace=True)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for row in islice(_rows([line], separator), 1) for cell in row]


def _form_of(cells: list[str]) -> str:
    return "".join(map(_kind_of, map(str.strip, cells)))


def _kind_of(cell: str) -> str:
    if _NUMBER.fullmatch(cell):
        return "n"
    if _CLOCK.search(cell):
        return "c"
    return "t" if cell else "e"


def _values(cells: list[str], kind: str, line_numbers: list[int]) -> np.ndarray:
    values = np.fromiter(map(_clock_seconds if kind == "c" else _number, cells), float, len(cells))
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        cell = cells[bad[0]].strip()
        found = f"{cell[:40]!r}" if cell else "an empty cell"
        raise ValueError(
            f"line {line_numbers[bad[0]] + 1} has {found} in place of a number. Fill it, or split the file"
        )
    return np.unwrap(values, period=_DAY_SECONDS) if kind == "c" else values


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _clock_seconds(cell: str) -> float:
    """Since midnight. The date is not needed, so it may have any spelling."""
    clock = _CLOCK.search(cell)
    if clock is None:
        return np.nan
    hours, minutes, seconds, fraction = clock.groups("0")
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")
