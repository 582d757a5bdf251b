"""Tables as people save them: CSV, TSV, JSON and Excel sheets. Every cell stays text."""

import csv
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.data.accents import narrow
from wavesmith.data.names import MISSING
from wavesmith.data.recording import LABEL_SEPARATOR
from wavesmith.errors import WavesmithError, require_extra
from wavesmith.files import read_text

Line = tuple[int, list[str]]
"""A line's number, and its cells."""
Row = tuple[int, dict[str, str]]
"""A line's number, and its cells by column name."""

_SEPARATORS = ",;\t|"
_FIRST_LINES = 30
_END = "\uffff"
"""A last line that is added to the text. Only a quote that is still open can swallow it."""


class Table(NamedTuple):
    header: list[str]
    """As it is written. The rows' keys are in the form of `column_name`."""
    rows: Iterator[Row]


@lru_cache(256)
def column_name(cell: str) -> str:
    return "_".join(narrow(cell).lower().replace("-", " ").split())


def cell_text(value: object) -> str:
    """None and NaN are an empty cell, and a list is several labels."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return LABEL_SEPARATOR.join(filter(None, map(cell_text, value)))
    return "" if str(value) in MISSING else str(value)


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """From the first line that `is_header` accepts, or None if no such line is near the top."""

    def fits(line: Line) -> bool:
        return is_header([column_name(cell) for cell in line[1]])

    lines = read_lines(path, lambda first: any(map(fits, first)))
    if lines is None or (found := next(filter(fits, lines), None)) is None:
        return None
    number, header = found
    return Table(header, _under(number, [column_name(cell) for cell in header], lines, path))


def read_lines(path: Path, accepts: Callable[[list[Line]], bool]) -> Iterator[Line] | None:
    """The filled lines of the sheet, or under the separator, whose first few `accepts` knows.

    What the caller looks for decides. A sniffer goes by regularity, which titles and decimal commas mislead.
    """
    if path.suffix.lower() == ".xlsx":
        for lines in map(_filled, _sheets(path)):
            if accepts(first := list(islice(lines, _FIRST_LINES))):
                return chain(first, lines)
        return None
    text = read_text(path)
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            records = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            if accepts(list(islice(_filled(enumerate(records, 1)), _FIRST_LINES))):
                return _split(text, separator, path)
    return None


def read_json_lines(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                yield number, json_row(json.loads(line), f"{path}, line {number}")
            except json.JSONDecodeError as error:
                raise WavesmithError(f"{path}, line {number}: is not valid JSON: {error.msg}.") from error


def json_row(entry: Any, where: str) -> dict[str, str]:
    if not isinstance(entry, dict):
        raise WavesmithError(f'{where}: expected an object such as {{"path": "a.wav", "label": "x"}}.')
    return {column_name(key): cell_text(value) for key, value in entry.items()}


def _filled(lines: Iterable[tuple[int, Iterable[object]]]) -> Iterator[Line]:
    for number, values in lines:
        cells = [cell_text(value) for value in values]
        if any(cells):
            yield number, cells


def _split(text: str, separator: str, path: Path) -> Iterator[Line]:
    """Raven and Common Voice write tabs and no quoting, and spreadsheets write both. Quotes count if they are sound."""
    read = partial(_records, text, separator, path)
    if separator != "\t" or '"' not in text:
        return read()
    try:
        return iter(list(read(strict=True)))
    except WavesmithError:
        return read(quoting=csv.QUOTE_NONE)


def _records(text: str, separator: str, path: Path, **dialect: Any) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=separator, skipinitialspace=True, **dialect)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number and _has_swallowed_rows(cells, separator):
                raise csv.Error("a cell runs over several rows")
            stripped = list(map(str.strip, cells))
            if any(stripped) and cells[0] != _END:
                yield number, stripped
            number = reader.line_num + 1
    except csv.Error as error:
        raise WavesmithError(f"{path}, line {number}: {error}. Look for an unclosed quote.") from error


def _has_swallowed_rows(cells: list[str], separator: str) -> bool:
    """A note may have several lines, but they do not look like rows of the table."""
    broken = "".join(cell for cell in cells if "\n" in cell).lower()
    if _END in broken or "\t" in broken or any(suffix in broken for suffix in AUDIO_SUFFIXES):
        return True
    lines = filter(str.strip, separator.join(cells).split("\n"))
    return all(line.count(separator) >= len(cells) - 1 for line in lines)


def _sheets(path: Path) -> Iterator[Iterable[tuple[int, Iterable[object]]]]:
    require_extra("excel", "openpyxl")
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise WavesmithError(f"{path}: is not an Excel workbook.") from error
    return (enumerate(sheet.iter_rows(values_only=True), 1) for sheet in book.worksheets)


def _under(first: int, header: list[str], lines: Iterator[Line], path: Path) -> Iterator[Row]:
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise WavesmithError(f"{path}, line {first}: two columns are named {min(repeated)}.")
    width = len(header)
    longest = max(map(len, header))
    for number, cells in lines:
        if len(cells) > width and any(cells[width:]):
            raise WavesmithError(
                f"{path}, line {number}: has more cells than the header. Quote cells that hold the separator."
            )
        # Joined files repeat their header. Most rows are told from it by their length alone.
        if len(max(cells, key=len)) > longest + 4 or [column_name(c.lstrip("\ufeff")) for c in cells] != header:
            yield number, dict(zip(header, cells if len(cells) >= width else cells + [""] * width, strict=False))
