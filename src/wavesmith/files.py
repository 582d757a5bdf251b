"""Atomic writes, and text reads whose errors name the file."""

import codecs
import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import webencodings

from wavesmith.errors import WavesmithError

_PARTIAL = re.compile(r"\..+\.(?P<writer>[0-9]{1,9})\.partial")
# Text that already has apostrophes in front of a formula gets one more, so that exactly one can be taken off again.
_FORMULA = re.compile(r"'*(?![+-][0-9.]*\Z)(\s*[=+@-]|[\t\r])")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is whole and on disk."""
    with partial_file(path) as partial:
        with partial.open("wb") as file:
            yield file
        flush_to_disk(partial)
        partial.replace(path)


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, under which to write it. What is still there at the end is removed."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise WavesmithError(f"{path}: cannot be written: {error.strerror}.") from error


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def remove_abandoned_partials(paths: Iterable[Path], is_exclusive: bool = False) -> None:
    """Of these files, remove the unfinished writes of processes that were killed.

    With `is_exclusive`, the caller holds a lock, so no other process can be writing.
    """
    for path in paths:
        partial = _PARTIAL.fullmatch(path.name)
        if partial and (is_exclusive or not may_be_running(int(partial["writer"]))):
            with suppress(OSError):
                path.unlink()


def may_be_running(process: int) -> bool:
    if os.name == "nt":  # signal 0 is Ctrl-C there, and a file that is open cannot be removed anyway
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    write_bytes(path, (json.dumps(content, indent=indent) + "\n").encode())


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]], verbatim: bool = False) -> None:
    with atomic_write(path) as file:
        write_rows(file, header, rows, verbatim)


def write_rows(file: BinaryIO, header: Iterable[str], rows: Iterable[Iterable[object]], verbatim: bool = False) -> None:
    """As CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe, unless it is `verbatim`."""
    writer = csv.writer(codecs.getwriter("utf-8")(file, "surrogateescape"))
    writer.writerow(map(spreadsheet_cell, header))
    for row in rows:
        writer.writerow(cell if verbatim and isinstance(cell, str) else spreadsheet_cell(cell) for cell in row)


def spreadsheet_cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 6)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def original_text(cell: str) -> str:
    """The text from which `spreadsheet_cell` made this cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with its byte-order mark."""
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except OSError as error:
        raise WavesmithError(f"{path}: cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise WavesmithError(f"{path}: is not UTF-8 text. Save it again as UTF-8.") from error
    return io.StringIO(text, newline=None).read()


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise WavesmithError(f"{path}: is not valid JSON: {error}.") from error
