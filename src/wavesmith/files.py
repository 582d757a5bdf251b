"""Atomic writes, and text reads whose errors name the file."""

import codecs
import csv
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import webencodings
from filelock import FileLock, Timeout

from wavesmith.errors import WavesmithError

# Format 2 put a process id where the random part now is.
_PARTIAL = re.compile(r"(\..+\.([0-9a-f]{32}|[0-9]{1,9})\.partial)(\.lock)?")
_MOST_NAME_CHARACTERS = 40
# Text that already has apostrophes in front of a formula gets one more, so that exactly one can be taken off again.
_FORMULA = re.compile(r"'*(?![+-][0-9.]*\Z)(\s*[=+@-]|[\t\r])")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is whole and on disk."""
    with partial_beside(path) as partial, write_errors_named(path):
        with partial.open("wb") as file:
            yield file
        flush_to_disk(partial)
        partial.replace(path)


@contextmanager
def partial_beside(path: Path) -> Iterator[Path]:
    """A hidden name under which to write a file or folder. What is still there at the end is removed.

    Its lock tells other threads, processes and hosts that the writer is alive.
    """
    partial = path.with_name(f".{path.name[:_MOST_NAME_CHARACTERS]}.{uuid.uuid4().hex}.partial")
    lock = FileLock(f"{partial}.lock")
    with write_errors_named(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield partial
    finally:
        _remove_partial(partial, lock)


@contextmanager
def write_errors_named(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WavesmithError(f"{path}: cannot be written: {error.strerror or error}.") from error


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    """So that a file's new name outlasts a power cut. Windows and some network disks cannot do this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_abandoned_partials(paths: Iterable[Path]) -> None:
    """Of these files, remove the unfinished writes of commands that were killed."""
    for partial in {path.with_name(found[1]) for path in paths if (found := _PARTIAL.fullmatch(path.name))}:
        with suppress(Timeout, OSError):
            lock = FileLock(f"{partial}.lock", blocking=False)
            lock.acquire()
            _remove_partial(partial, lock)


def _remove_partial(partial: Path, lock: FileLock) -> None:
    try:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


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


def number_cell(value: float) -> Decimal:
    """A number in the user's own unit keeps its digits, however small it is."""
    return Decimal(f"{value:.8g}")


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
