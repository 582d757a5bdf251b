"""What the training cache holds, and removing it."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wavesmith.data.cache import SOURCE_NOTE
from wavesmith.data.cache_users import cache_root, is_in_use

# The cache may be a folder that holds other things too.
_ENTRY = re.compile(r"((audio|lengths|features)-[0-9]+|arrays)/[0-9a-f]{16}")
_DAY_SECONDS = 86_400


class CacheEntry(NamedTuple):
    folder: Path
    source: str | None
    """None if it is not known."""
    bytes: int
    days_unused: float
    is_in_use: bool

    @property
    def holds_arrays(self) -> bool:
        """What `from_arrays` packed cannot be decoded again from anywhere."""
        return self.folder.parent.name == "arrays"

    def remove(self) -> None:
        shutil.rmtree(self.folder)


def cache_entries() -> Iterator[CacheEntry]:
    for folder in sorted(cache_root().glob("*/*")):
        if not (_ENTRY.fullmatch(f"{folder.parent.name}/{folder.name}") and folder.is_dir()):
            continue
        note = folder / SOURCE_NOTE
        source = os.fsdecode(note.read_bytes() if note.is_file() else b"").rpartition("\n")[2]
        days = max(0.0, time.time() - folder.stat().st_mtime) / _DAY_SECONDS
        yield CacheEntry(folder, source or None, _size(folder), days, is_in_use(folder))


def _size(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # A running command has just renamed it.
            size += path.stat().st_size if path.is_file() else 0
    return size
