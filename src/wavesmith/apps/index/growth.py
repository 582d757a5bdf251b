"""An index as the runner's store: what is in it already is done, and each new result goes straight into it."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from wavesmith.apps.index.editor import Editor
from wavesmith.apps.index.origins import (
    Origin,
    digest_of,
    file_stamp,
    head_of,
    is_packed,
    is_removed,
    mount_of,
    part_of,
)
from wavesmith.apps.index.records import AS_INDEXED, Indexed
from wavesmith.console import note
from wavesmith.data.cache import stamp_of
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.store import Store
from wavesmith.inference.work import Item, Outcome
from wavesmith.notices import Notice
from wavesmith.text import amount_of

_COMMIT_SECONDS = 2
_ITEMS_A_COMMIT = 1000
_IS_LEFT_OVER = "number NOT IN current"
"""Of a recording in the index that no item of this command stands for."""


@dataclass
class IndexWork:
    """Each result ends with the digests by which its recording is known after a move."""

    work: AudioWork[Indexed]

    def open(self) -> None:
        self.work.open()

    def outcomes(self, items: Sequence[Item]) -> Iterator[Outcome]:
        # They come first, so that a file which is still being recorded does not pass for finished.
        digests = [_digests(item) for item in items]
        for own, outcome in zip(digests, self.work.outcomes(items), strict=True):
            yield outcome._replace(parts=[*outcome.parts, *own])


def _digests(item: Item) -> list[bytes]:
    try:
        return [head_of(item), digest_of(item)]
    except OSError:  # The decoder reports it.
        return [b"", b""]


class IndexStore(Store):
    """The listing and the problems are in a temporary file. An item's content ends with the input that listed it."""

    def __init__(self, editor: Editor, connection: sqlite3.Connection, identity: object) -> None:
        super().__init__(connection, identity)
        self.editor = editor
        self._table = editor.table
        self._table.execute("CREATE TEMP TABLE current (number INTEGER PRIMARY KEY)")
        self._inputs: set[str] = set()
        self._waiting: list[tuple[Item, Outcome]] = []
        self._committed = time.monotonic()
        self._mount_of = cache(mount_of)

    def add(self, items: Iterable[Item]) -> None:
        super().add(items)
        self._settle(self.items(), self._by_stamp)
        if self._table.execute(f"SELECT 1 FROM recordings WHERE {_IS_LEFT_OVER} LIMIT 1").fetchone():
            self.find_pending()
            if found := self._settle((item for _, item in self.pending()), self._by_content):
                note(f"Knew {amount_of(found, 'recordings')} again by content.")

    def save(self, outcomes: Iterable[tuple[Item, Outcome]]) -> None:
        finished = list(outcomes)
        self._waiting += finished
        super().save((item, outcome._replace(parts=())) for item, outcome in finished)
        if time.monotonic() - self._committed > _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        """Searches see the results from here on."""
        waiting = self._waiting
        self._waiting = []
        with self.editor.transaction():
            for item, outcome in waiting:
                self.editor.forget(number for number, _ in self._left_over_at(item))
                if not outcome.kind:
                    *parts, head, digest = outcome.parts
                    notices = json.dumps([(notice.kind, notice.written) for notice in outcome.notices])
                    columns = self._columns(item) | {"head": head, "digest": digest, "notices": notices}
                    self._mark(self.editor.add(columns, AS_INDEXED.decode(parts)))
        self._committed = time.monotonic()

    def forget_removed(self, forget_others: bool) -> tuple[int, list[str]]:
        """Returns how many were forgotten, and the paths of those that are kept although their files are not there."""
        origins = {number: Origin(*json.loads(text)) for number, text in self._table.execute("SELECT * FROM sources")}
        replaced = """EXISTS (
            SELECT 1 FROM recordings AS new WHERE new.path = old.path AND new.part = old.part AND +new.number IN current
        )"""
        query = f"SELECT number, path, source, {replaced} FROM recordings AS old WHERE {_IS_LEFT_OVER}"
        removed = []
        missing = []
        for number, text, source, is_replaced in self._table.execute(query):
            path = json.loads(text)
            origin = origins[source]
            is_missing = bool(origin.mount) and stamp_of(path) == "0"
            if forget_others or is_replaced or self._has_left(Path(path), origin, is_missing):
                removed.append(number)
            elif is_missing:
                missing.append(path)
        with self.editor.transaction():
            self.editor.forget(removed)
            self._table.execute("DELETE FROM sources WHERE number NOT IN (SELECT source FROM recordings)")
        return len(removed), missing

    def _has_left(self, path: Path, origin: Origin, is_missing: bool) -> bool:
        given = self._inputs - {""}
        if not is_missing:  # Its manifest no longer lists it.
            return origin.input in given and not origin.holds(path)
        if origin.holds(path) and not any(map(path.is_relative_to, given)):  # It may have moved within that folder.
            return False
        return is_removed(path, origin)

    def _settle(self, items: Iterator[Item], find: Callable[[Item], int | None]) -> int:
        """Mark as done the items for which `find` gives a recording of the index. Returns their count."""
        count = 0
        while batch := list(islice(items, _ITEMS_A_COMMIT)):
            done = []
            with self.editor.transaction():
                for item in batch:
                    if number := find(item):
                        done.append((item, self._taken_over(number, item)))
            super().save(done)
            count += len(done)
        return count

    def _by_stamp(self, item: Item) -> int | None:
        return next((number for number, stamp in self._left_over_at(item) if stamp == file_stamp(item)), None)

    def _by_content(self, item: Item) -> int | None:
        query = f"SELECT number, digest FROM recordings WHERE head = ? AND {_IS_LEFT_OVER} ORDER BY path != ?, number"
        with suppress(OSError):
            for number, digest in self._table.execute(query, (head_of(item), json.dumps(item.group))).fetchall():
                if digest == digest_of(item):
                    return int(number)
        return None

    def _left_over_at(self, item: Item) -> list[tuple[int, str]]:
        query = f"SELECT number, stamp FROM recordings WHERE path = ? AND part = ? AND {_IS_LEFT_OVER}"
        return self._table.execute(query, (json.dumps(item.group), part_of(item))).fetchall()

    def _taken_over(self, number: int, item: Item) -> Outcome:
        columns = self._columns(item)
        query = f"SELECT notices, {', '.join(columns)} FROM recordings WHERE number = ?"
        notices, *stored = self._table.execute(query, [number]).fetchone()
        if stored != list(columns.values()):
            self.editor.update(number, columns)
        self._mark(number)
        return Outcome(notices=[Notice(*notice) for notice in json.loads(notices)])

    def _mark(self, number: int) -> None:
        self._table.execute("INSERT INTO current VALUES (?)", [number])

    def _columns(self, item: Item) -> dict[str, object]:
        origin = Origin(item.content[-1], "" if is_packed(item) else self._mount_of(Path(item.group).parent))
        self._inputs.add(origin.input)
        self._table.execute("INSERT OR IGNORE INTO sources VALUES (NULL, ?)", [json.dumps(origin)])
        (source,) = self._table.execute("SELECT number FROM sources WHERE origin = ?", [json.dumps(origin)]).fetchone()
        place = {"path": json.dumps(item.group), "part": part_of(item), "source": source}
        return {"id": json.dumps(item.id), "stamp": file_stamp(item), **place}
