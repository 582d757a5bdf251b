"""The record, in each output folder, of the files that Wavesmith wrote there.

A line holds digests: of a file's name and content together, of its name, and of each of its owners. Lines of format 2
hold only the first. Lines are only ever appended, so several commands can share a folder without a lock.

A line is written before its file, and repeated after it. From then on the file's earlier contents no longer count as
ours: if one of them comes back, as when a label file is emptied, it is the user's doing.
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
_LINE = re.compile(r"([0-9a-f]{16})(?: ([0-9a-f]{16}) ([0-9a-f]{16}(?:,[0-9a-f]{16})*))?\r?\n")


def entry_of(name: str, content: Path) -> str:
    """The digest that stands for a file of this name with the bytes of `content`."""
    with content.open("rb") as file:
        return hashlib.file_digest(file, lambda: new_hasher(os.fsencode(name) + b"\0")).hexdigest()


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER
        self._lines: dict[str, set[tuple[str, str]]] = {}
        """For each name, the entries that may be on disk, each with its owners. Those of format 2 have the name ""."""
        self._settled: set[str] = set()
        """The names whose last write is known to have ended."""
        self._bytes_read = 0

    def caught_up(self) -> Self:
        """Read the lines that were added since the last call, by this command or another."""
        with suppress(FileNotFoundError, NotADirectoryError), self._path.open("rb") as file:
            file.seek(self._bytes_read)
            lines, end, _ = file.read().rpartition(b"\n")
            self._bytes_read += len(lines + end)
            for entry, name, owner in _LINE.findall((lines + end).decode("latin-1")):
                self._read_line(entry, name, owner)
        return self

    @property
    def is_empty(self) -> bool:
        return not self._lines

    def has_name(self, name: str) -> bool:
        return _digest_of(name) in self._lines

    def owners_of(self, entry: str, name: str) -> set[str]:
        """Their digests. There are none if the entry is not ours, and an entry of format 2 has the owner ""."""
        lines = self._lines.get(_digest_of(name), ())
        owners = {owner for own, listed in lines if own == entry for owner in listed.split(",")}
        is_old = (entry, "") in self._lines.get("", ()) and _digest_of(name) not in self._settled
        return owners or ({""} if is_old else set())

    def belongs_to(self, entry: str, name: str, *owners: str) -> bool:
        """To one of them. An entry of format 2 belongs to any."""
        return not self.owners_of(entry, name).isdisjoint(["", *map(_digest_of, owners)])

    def add(self, entry: str, name: str, *owners: str) -> None:
        """Call it before the file is replaced, and again after."""
        listed = ",".join(map(_digest_of, owners))
        if self._lines.get(_digest_of(name)) != {(entry, listed)} or _digest_of(name) not in self._settled:
            with self._path.open("ab") as file:
                file.write(f"{entry} {_digest_of(name)} {listed}\n".encode())

    def _read_line(self, entry: str, name: str, owners: str) -> None:
        lines = self._lines.setdefault(name, set())
        if name and (entry, owners) in lines:
            lines.clear()
            self._settled.add(name)
        lines.add((entry, owners))


def _digest_of(text: str) -> str:
    return digest(os.fsencode(text))
