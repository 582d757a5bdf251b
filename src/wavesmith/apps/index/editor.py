"""Changing an index. One command at a time does so."""

import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from wavesmith.apps.index.folder import DESCRIPTION, SCHEMA, TABLE, Description, IndexFolder
from wavesmith.apps.index.records import Indexed, packed
from wavesmith.apps.index.snapshot import open_shard
from wavesmith.errors import WavesmithError
from wavesmith.files import flush_to_disk, write_errors_named, write_json
from wavesmith.models.store import SavedModel, read_model
from wavesmith.output_folders import marked_as_begun

_SHARD_BYTES = 1 << 28


class Editor:
    def __init__(self, folder: IndexFolder, table: sqlite3.Connection) -> None:
        self.folder = folder
        self.table = table
        self._unflushed: set[Path] = set()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Every change is made within one. It happens whole or not at all."""
        with write_errors_named(self.folder.path), self.table:
            self.table.execute("BEGIN IMMEDIATE")
            yield
            while self._unflushed:
                flush_to_disk(self._unflushed.pop())

    def add(self, columns: Mapping[str, object], indexed: Indexed) -> int:
        """`columns` say which recording it is. Returns its number."""
        values = {**columns, **self._stored(indexed)}
        marks = ", ".join("?" * len(values))
        query = f"INSERT INTO recordings ({', '.join(values)}) VALUES ({marks})"
        return self.table.execute(query, list(values.values())).lastrowid or 0

    def replace(self, number: int, indexed: Indexed) -> None:
        """Its earlier vectors stay on disk until `scrub`."""
        self.update(number, self._stored(indexed))

    def update(self, number: int, columns: Mapping[str, object]) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.table.execute(f"UPDATE recordings SET {assignments} WHERE number = ?", [*columns.values(), number])

    def forget(self, numbers: Iterable[int]) -> None:
        """Their vectors stay on disk until `scrub`."""
        self.table.executemany("DELETE FROM recordings WHERE number = ?", ([number] for number in numbers))

    def write_note(self, name: str, content: bytes) -> None:
        self.table.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, content))

    def scrub(self) -> None:
        """Remove from the disk every vector that no recording has. Call it outside a transaction."""
        used = dict(self.table.execute("SELECT shard, sum(rows) FROM recordings GROUP BY shard"))
        for number, kind, size, rows in self.table.execute("SELECT number, type, size, rows FROM shards").fetchall():
            if used.get(number) != rows:
                with self.transaction():
                    self._copy_used_rows(number, kind, size, rows)
        lengths = {
            self.folder.shard(number): rows * size * np.dtype(kind).itemsize
            for number, kind, size, rows in self.table.execute("SELECT number, type, size, rows FROM shards")
        }
        for path in self.folder.shard(0).parent.glob("*.bin"):
            if path not in lengths:
                path.unlink()
            elif path.stat().st_size > lengths[path]:  # A command was killed before it could commit.
                os.truncate(path, lengths[path])

    def _stored(self, indexed: Indexed) -> dict[str, object]:
        vectors = indexed.vectors
        last = self.table.execute("SELECT number, rows FROM shards ORDER BY number DESC LIMIT 1").fetchone()
        if not last or last[1] * vectors.shape[1] * vectors.itemsize >= _SHARD_BYTES:
            last = (self._new_shard(vectors.dtype.str, vectors.shape[1]), 0)
        shard, first = last
        self._append(shard, first, vectors)
        place = {"shard": shard, "first": first, "rows": len(vectors)}
        return {"start": indexed.start, "end": indexed.end, "details": packed(indexed.details), **place}

    def _new_shard(self, kind: str, size: int) -> int:
        number = self.table.execute("INSERT INTO shards VALUES (NULL, ?, ?, 0)", (kind, size)).lastrowid or 0
        self.folder.shard(number).parent.mkdir(exist_ok=True)
        self.folder.shard(number).write_bytes(b"")
        return number

    def _append(self, shard: int, first: int, vectors: np.ndarray) -> None:
        path = self.folder.shard(shard)
        with path.open("rb+") as file:
            file.seek(first * vectors.shape[1] * vectors.itemsize)
            file.write(vectors.tobytes())
        self._unflushed.add(path)
        self.table.execute("UPDATE shards SET rows = ? WHERE number = ?", (first + len(vectors), shard))

    def _copy_used_rows(self, number: int, kind: str, size: int, rows: int) -> None:
        query = "SELECT number, first, rows FROM recordings WHERE shard = ? ORDER BY first"
        if kept := self.table.execute(query, [number]).fetchall():
            with ExitStack() as stack:
                old = open_shard(stack, self.folder.shard(number), kind, size, rows)
                new = self._new_shard(kind, size)
                place = 0
                for recording, first, count in kept:
                    self._append(new, place, old.read(first, count))
                    self.update(recording, {"shard": new, "first": place})
                    place += count
        self.table.execute("DELETE FROM shards WHERE number = ?", [number])


@dataclass(frozen=True)
class Design:
    """What an index is made with."""

    description: Description
    model: SavedModel


@contextmanager
def editing(path: str | Path, design: Design | None = None, overwrite: bool = False) -> Iterator[Editor]:
    """With a `design`, an index is made if there is none. With `overwrite`, one of another design is replaced."""
    folder = IndexFolder(Path(path))
    if design is None:
        folder.description()
    is_new = False
    lock = FileLock(folder.path / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise WavesmithError(f"{path}: another command is changing this index. Wait for it, or stop it.") from None
    try:
        if design and not (folder.exists() and _is_kept(folder, design, overwrite)):
            is_new = True
            _create(folder, design)
        with folder.connected() as table:
            yield Editor(folder, table)
    finally:
        if is_new and not any(folder.shard(0).parent.glob("*.bin")):  # Its design must not bind the next attempt.
            _remove(folder)
        lock.release()


def _is_kept(folder: IndexFolder, design: Design, overwrite: bool) -> bool:
    made = folder.description()
    wanted = design.description.settings
    if _essence(read_model(folder.model)) != _essence(design.model):
        cause = f"another model or rate. Give {folder.path} itself as MODEL, for its own copy of {made.model}"
    elif names := [name for name in made.settings | wanted if made.settings.get(name) != wanted.get(name)]:
        cause = f"other settings ({', '.join(f'{name}: {made.settings.get(name)}' for name in names)}). Give the same"
    else:
        return True
    if overwrite:
        return False
    raise WavesmithError(
        f"{folder.path}: was made with {cause}, choose another --out, or start afresh with --overwrite."
    )


def _essence(model: SavedModel) -> list[object]:
    """The weights alone would not tell two front ends or two calibrations apart."""
    card = model.card
    return [model.fingerprint, card.task, card.settings, card.preprocessing, card.thresholds, card.calibration]


def _remove(folder: IndexFolder) -> None:
    for name in (DESCRIPTION, TABLE, f"{TABLE}-journal"):
        (folder.path / name).unlink(missing_ok=True)
    for part in (folder.model, folder.shard(0).parent):
        shutil.rmtree(part, ignore_errors=True)


def _create(folder: IndexFolder, design: Design) -> None:
    with marked_as_begun(folder.path, DESCRIPTION):
        _remove(folder)
        replace(design.model, folder=folder.model).write()
        with folder.connected(may_create=True) as table:
            table.executescript(SCHEMA)
        write_json(folder.path / DESCRIPTION, design.description.model_dump())
