"""The record, in each output folder, of the files that Wavesmith wrote there.

A line holds three digests: of a file's name and content together, of its name, and of its owner. Lines of format 2
hold only the first. Lines are only ever appended, so several commands can share a folder without a lock.
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Self

from wavesmith.digests import digest, new_hasher

LEDGER = ".wavesmith-written"
# A search, as a full disk can leave the start of a line in front of a whole one.
_LINE = re.compile(r"([0-9a-f]{16})(?: ([0-9a-f]{16}) ([0-9a-f]{16}))?\r?\n")


def entry_of(name: str, content: Path) -> str:
    """The digest that stands for a file of this name with the bytes of `content`."""
    with content.open("rb") as file:
        return hashlib.file_digest(file, lambda: new_hasher(os.fsencode(name) + b"\0")).hexdigest()


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER
        self._owners: dict[str, str] = {}
        self._names: set[str] = set()
        self._bytes_read = 0

    def caught_up(self) -> Self:
        """Read the lines that were added since the last call, by this command or another."""
        with suppress(FileNotFoundError, NotADirectoryError), self._path.open("rb") as file:
            file.seek(self._bytes_read)
            lines, end, _ = file.read().rpartition(b"\n")
            self._bytes_read += len(lines + end)
            for entry, name, owner in _LINE.findall((lines + end).decode("latin-1")):
                self._owners[entry] = owner
                self._names.add(name)
        return self

    @property
    def is_empty(self) -> bool:
        return not self._owners

    def __contains__(self, entry: str) -> bool:
        return entry in self._owners

    def has_name(self, name: str) -> bool:
        return _digest_of(name) in self._names

    def belongs_to(self, entry: str, owner: str) -> bool:
        """An entry of format 2 has no owner, and belongs to any."""
        return self._owners.get(entry) in ("", _digest_of(owner))

    def has_owner(self, entry: str) -> bool:
        return bool(self._owners.get(entry))

    def add(self, entry: str, name: str, owner: str) -> None:
        if self._owners.get(entry) != _digest_of(owner):
            with self._path.open("ab") as file:
                file.write(f"{entry} {_digest_of(name)} {_digest_of(owner)}\n".encode())


def _digest_of(text: str) -> str:
    return digest(os.fsencode(text))
