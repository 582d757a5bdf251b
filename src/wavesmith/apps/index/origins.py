"""Knowing a recording again after it has moved, and telling one that was removed from one that is out of reach."""

import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from wavesmith.digests import new_hasher
from wavesmith.inference.inputs import recording_of
from wavesmith.inference.work import Item

_HEAD_BYTES = 1 << 16


class Origin(NamedTuple):
    """Where some recordings came from."""

    input: str
    """The folder or manifest that listed them. It is empty for a file that was named by itself."""
    mount: str
    """Where their disk was mounted. It is empty for the samples of a prepared corpus."""

    def holds(self, path: Path) -> bool:
        """Whether it is a folder that the file was found in."""
        return bool(self.input and self.mount) and path.is_relative_to(self.input)


def part_of(item: Item) -> str:
    """Which segment and channel of its file."""
    recording = recording_of(item)
    return json.dumps([recording.start, recording.end, recording.in_samples, recording.channel], separators=(",", ":"))


def file_stamp(item: Item) -> str:
    return item.stamp.partition(" ")[0]


def is_packed(item: Item) -> bool:
    return bool(item.content[1])


def head_of(item: Item) -> bytes:
    """Cheap to find, and nearly always enough to tell two recordings apart."""
    if is_packed(item):
        return new_hasher(f"{part_of(item)} {file_stamp(item)}".encode()).digest()
    with Path(item.group).open("rb") as file:
        return new_hasher(
            f"{part_of(item)} {os.fstat(file.fileno()).st_size}".encode() + file.read(_HEAD_BYTES)
        ).digest()


def digest_of(item: Item) -> bytes:
    """Of all its file."""
    return b"" if is_packed(item) else _file_digest(item.group, file_stamp(item))


@lru_cache(maxsize=1)
def _file_digest(path: str, stamp: str) -> bytes:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


def mount_of(folder: Path) -> str:
    real = folder.resolve()
    return str(next(place for place in (real, *real.parents) if os.path.ismount(place)))


def is_removed(path: Path, origin: Origin) -> bool:
    """Whether a file that is not there was removed. If its disk or its whole folder is away, nobody can tell."""
    if not os.path.ismount(origin.mount):
        return False
    root = Path(origin.input) if origin.holds(path) else path.parent
    try:
        nearest = next(place for place in (path, *path.parents) if place.exists() or place.is_symlink())
        return nearest != path and nearest.is_dir() and nearest.is_relative_to(root) and any(root.iterdir())
    except OSError:
        return False
