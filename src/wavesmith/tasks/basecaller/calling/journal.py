"""The calls made so far, kept on disk so that an interrupted command can go on."""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from wavesmith.errors import WavesmithError

_LENGTH_BYTES = 4


class Entry(NamedTuple):
    """One read, in the text that the outputs will hold."""

    source: str
    """Stands for its file, and for that file's size and time."""
    read_id: str
    outcome: str
    """written, low_quality or empty. Only the first has the fields below."""
    bases: int = 0
    barcode: str | None = None
    read_group: str = ""
    records: str = ""
    summary: str = ""


class Journal:
    """A command's settings, then its entries. Each is compressed alone, with a checksum that reveals a torn write."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.settings: dict[str, Any] | None = None
        self.count = 0
        end = 0
        for number, item in enumerate(self._items()):
            self.settings = self.settings if number else item
            self.count = number
            end = file.tell()
        file.truncate(end)

    def start(self, settings: dict[str, Any]) -> None:
        self._file.truncate(0)
        self.settings = settings
        self.count = 0
        self._write(settings)

    def add(self, entry: Entry) -> None:
        self._write(entry)
        self.count += 1

    def entries(self) -> Iterator[tuple[int, Entry]]:
        """Each with its offset, for `entry_at`."""
        offset = 0
        for item in self._items():
            if offset:
                yield offset, Entry(*item)
            offset = self._file.tell()

    def entry_at(self, offset: int) -> Entry:
        return Entry(*next(self._items(offset)))

    def _write(self, item: object) -> None:
        content = zlib.compress(json.dumps(item).encode(), 1)
        self._file.seek(0, 2)
        self._file.write(len(content).to_bytes(_LENGTH_BYTES) + content)
        self._file.flush()

    def _items(self, offset: int = 0) -> Iterator[Any]:
        self._file.seek(offset)
        while length := int.from_bytes(self._file.read(_LENGTH_BYTES)):
            try:
                content = zlib.decompress(self._file.read(length))
            except zlib.error:
                return
            yield json.loads(content)


@contextmanager
def journal_for(out: Path) -> Iterator[Journal]:
    """In a hidden folder beside `out`, which stays only if the work fails with some calls made."""
    folder = out.with_name(f".{out.name}.unfinished")
    lock = FileLock(folder / "lock", blocking=False)
    is_needed = True
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with lock, (folder / "journal").open("a+b") as file:
            journal = Journal(file)
            try:
                yield journal
            except BaseException:
                is_needed = journal.count > 0
                raise
            is_needed = False
    except Timeout:
        raise WavesmithError(f"{out}: another command is calling into it. Wait for it, or stop it.") from None
    except OSError as error:
        raise WavesmithError(f"{out}: cannot be written: {error.strerror}.") from error
    finally:
        if not is_needed:
            shutil.rmtree(folder, ignore_errors=True)
