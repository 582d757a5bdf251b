"""Tables as people save them: CSV, TSV, JSON lines and Excel sheets. Every cell stays text."""

import csv
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from wavesmith.errors import WavesmithError, require_extra
from wavesmith.files import read_text

Line = tuple[int, list[str]]
"""A line's number, and its cells."""
Row = tuple[int, dict[str, str]]
"""A line's number, and its cells by column name."""

SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 30


@lru_cache(256)
def column_name(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split())


def read_rows(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[Row] | None:
    """The rows under the first line that `is_header` accepts, or None if no such line is near the top."""
    for lines in readings(path):
        for number, cells in islice(lines, _MOST_TITLE_LINES):
            header = [column_name(cell) for cell in cells]
            if is_header(header):
                if repeated := {name for name in header if name and header.count(name) > 1}:
                    raise WavesmithError(f"{path}, line {number}: two columns are named {min(repeated)}.")
                return _under(header, lines, path)
    return None


def readings(path: Path) -> Iterator[Iterator[Line]]:
    """Each way to read the file as a table: once for each sheet, or for each separator."""
    if path.suffix.lower() == ".xlsx":
        yield from map(_filled, _sheets(path))
    else:
        text = read_text(path)
        yield from (_split(text, separator, path) for separator in SEPARATORS)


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
    return {column_name(key): _text(value) for key, value in entry.items()}


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()


def _filled(lines: Iterable[tuple[int, Iterable[object]]]) -> Iterator[Line]:
    for number, values in lines:
        cells = [_text(value) for value in values]
        if any(cells):
            yield number, cells


def _split(text: str, separator: str, path: Path) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            stripped = list(map(str.strip, cells))
            if any(stripped):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise WavesmithError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote.") from error


def _sheets(path: Path) -> Iterator[Iterable[tuple[int, Iterable[object]]]]:
    require_extra("excel", "openpyxl")
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise WavesmithError(f"{path}: is not an Excel workbook.") from error
    return (enumerate(sheet.iter_rows(values_only=True), 1) for sheet in book.worksheets)


def _under(header: list[str], lines: Iterator[Line], path: Path) -> Iterator[Row]:
    width = len(header)
    longest = max(map(len, header))
    for number, cells in lines:
        if len(cells) > width and any(cells[width:]):
            raise WavesmithError(
                f"{path}, line {number}: has more cells than the header. Quote cells that hold the separator."
            )
        # Joined files repeat their header. Most rows are told from it by their length alone.
        if len(max(cells, key=len)) > longest + 4 or [column_name(cell) for cell in cells] != header:
            yield number, dict(zip(header, cells if len(cells) >= width else cells + [""] * width, strict=False))
