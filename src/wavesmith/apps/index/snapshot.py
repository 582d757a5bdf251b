"""Reading an index as it is at one moment, whatever another command adds or removes meanwhile."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wavesmith.apps.index.folder import IndexFolder
from wavesmith.apps.index.records import Entry, unpacked
from wavesmith.data.cache import stamp_of
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError

LOCATION = "location"
"""The note that says where the index was when it was last brought up to date."""
_ENTRIES = "SELECT number, id, path, part, start, end, shard, first, rows FROM recordings"


@dataclass(frozen=True)
class Shard:
    file: BinaryIO
    type: np.dtype
    size: int
    rows: int

    def read(self, first: int, count: int) -> np.ndarray:
        """Mapped only for as long as the array lives, so that a scan holds little memory."""
        if not count:
            return np.empty((0, self.size), self.type)
        offset = first * self.size * self.type.itemsize
        return np.asarray(np.memmap(self.file, self.type, "r", offset, (count, self.size)))


class Snapshot:
    def __init__(self, folder: IndexFolder, table: sqlite3.Connection, shards: dict[int, Shard]) -> None:
        self.folder = folder
        self.description = folder.description()
        self.table = table
        """A private copy of the index's tables."""
        self.shards = shards

    def entries(self) -> Iterator[Entry]:
        """In the order of their paths, which does not depend on how the index grew."""
        return self._entries("ORDER BY path, start, part")

    def entry(self, number: int) -> Entry:
        return next(self._entries("WHERE number = ?", [number]))

    def entries_of(self, path: str) -> list[Entry]:
        """Those of one file, by its absolute path."""
        paths = [path]
        if self._move:
            paths.append(os.path.normpath(self._move[0] / os.path.relpath(path, self._move[1])))
        return list(self._entries("WHERE path IN (?, ?)", [json.dumps(paths[0]), json.dumps(paths[-1])]))

    def entries_named(self, name: str) -> list[Entry]:
        return list(self._entries("WHERE id = ?", [json.dumps(name)]))

    def has_changed(self, entry: Entry) -> bool:
        """Whether its file is there, with another size or date than it had."""
        (stamp,) = self.table.execute("SELECT stamp FROM recordings WHERE number = ?", [entry.number]).fetchone()
        return stamp_of(entry.recording.path).split(":")[:2] not in (["0"], stamp.split(":")[:2])

    def inputs(self) -> list[str]:
        """The folders and manifests that its recordings came from."""
        return sorted({json.loads(origin)[0] for (origin,) in self.table.execute("SELECT origin FROM sources")} - {""})

    def vectors(self, entry: Entry) -> np.ndarray:
        return np.array(self.shards[entry.shard].read(entry.first, entry.rows))

    def details(self, entry: Entry) -> Any:
        return unpacked(
            self.table.execute("SELECT details FROM recordings WHERE number = ?", [entry.number]).fetchone()[0]
        )

    def note(self, name: str) -> bytes | None:
        row = self.table.execute("SELECT content FROM notes WHERE name = ?", [name]).fetchone()
        return row[0] if row else None

    def totals(self) -> tuple[int, float, int]:
        """The recordings, their seconds, and their rows."""
        query = "SELECT count(*), total(end - start), total(rows) FROM recordings"
        count, seconds, rows = self.table.execute(query).fetchone()
        return count, seconds, int(rows)

    def _entries(self, clause: str, values: Iterable[object] = ()) -> Iterator[Entry]:
        for number, name, path, part, *rest in self.table.execute(f"{_ENTRIES} {clause}", list(values)):
            start, end, in_samples, channel = json.loads(part)
            place = self._located(json.loads(path))
            recording = Recording(json.loads(name), place, start=start, end=end, in_samples=in_samples, channel=channel)
            yield Entry(number, recording, *rest)

    @cached_property
    def _move(self) -> tuple[Path, Path] | None:
        """From where to where the index has moved, if it has."""
        here = self.folder.path.resolve()
        before = Path(json.loads(self.note(LOCATION) or json.dumps(str(here))))
        return (before, here) if before != here and before.anchor == here.anchor else None

    def _located(self, path: str) -> str:
        """A recording may have moved along with the index."""
        if not self._move or Path(path).anchor != self._move[0].anchor or Path(path).exists():
            return path
        moved = os.path.normpath(self._move[1] / os.path.relpath(path, self._move[0]))
        return moved if Path(moved).exists() else path


@contextmanager
def read_index(path: str | Path) -> Iterator[Snapshot]:
    folder = IndexFolder(Path(path))
    folder.description()
    with ExitStack() as stack:
        copy = stack.enter_context(closing(sqlite3.connect("")))
        copy.execute("PRAGMA trusted_schema = OFF")
        with folder.connected() as table:
            table.execute("BEGIN")
            listed = table.execute("SELECT number, type, size, rows FROM shards ORDER BY number").fetchall()
            shards = {number: open_shard(stack, folder.shard(number), *shape) for number, *shape in listed}
            table.backup(copy)
        yield Snapshot(folder, copy, shards)


def open_shard(stack: ExitStack, path: Path, kind: str, size: int, rows: int) -> Shard:
    is_whole = kind in ("|i1", "<f2", "<f4") and path.is_file()
    if not is_whole or path.stat().st_size < rows * size * np.dtype(kind).itemsize:
        raise WavesmithError(
            f"{path}: is missing or cut short, so the index is damaged. Make it again in a new folder."
        )
    return Shard(stack.enter_context(path.open("rb")), np.dtype(kind), size, rows)
