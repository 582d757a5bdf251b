"""The results of an operation, kept in one SQLite file as they come. Only the command's own process writes it."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from wavesmith.data.recording import Problem
from wavesmith.errors import WavesmithError
from wavesmith.inference.work import Item, Outcome
from wavesmith.notices import Notice, in_callers_words

# An exclusive lock keeps out a second command, and needs no shared memory, which network disks lack.
_SCHEMA = """
PRAGMA trusted_schema = OFF;
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS done (
    key BLOB PRIMARY KEY, kind TEXT, cause TEXT, notices TEXT, identity TEXT, file TEXT
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS parts (key BLOB, number INTEGER, content BLOB, PRIMARY KEY (key, number));
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, content TEXT);
CREATE TEMP TABLE listed (position INTEGER PRIMARY KEY, id BLOB UNIQUE, key BLOB, own_group BLOB, cost REAL, item TEXT);
COMMIT;
"""
_LASTING_PROBLEMS = "('', 'empty', 'silent', 'short')"
"""Any other may have been the fault of a disk or a worker, so its item is tried again."""


class Store:
    """A result is kept under its item and the `identity` of the work: the model, and the options that bear on it.

    Results of another identity stay until `prune`, so that a command given by mistake destroys nothing.
    """

    def __init__(self, connection: sqlite3.Connection, identity: object) -> None:
        self._connection = connection
        self._identity = json.dumps(identity, sort_keys=True).encode()
        self._state = hashlib.blake2b(self._identity)
        self._drained = 0
        self.identity = self._state.hexdigest()
        self.count = 0
        """The items that are listed."""

    @property
    def state(self) -> str:
        """Changes with the listed items, their order, and which of them have a result."""
        return f"{self._state.hexdigest()} {self.problems()!a}"

    def add(self, items: Iterable[Item]) -> None:
        """List the items that this command is about."""
        with self._connection:
            for item in items:
                text = json.dumps(item)
                row = (_bytes(item.id), self._key(item), _bytes(item.group), item.cost, text)
                try:
                    self._connection.execute("INSERT INTO listed VALUES (NULL, ?, ?, ?, ?, ?)", row)
                except sqlite3.IntegrityError:
                    raise WavesmithError(
                        f"Two inputs hold the id {item.id}. Give their parent folder, so that the ids differ."
                    ) from None
                self._state.update(text.encode())
                self.count += 1

    def items(self) -> Iterator[Item]:
        return (Item(*json.loads(text)) for (text,) in self._connection.execute("SELECT item FROM listed"))

    def find_pending(self) -> tuple[int, float]:
        """The count and the cost of the listed items that are still to do."""
        self._connection.executescript(f"""
            DROP TABLE IF EXISTS temp.pending;
            CREATE TEMP TABLE pending AS SELECT kind IS NOT NULL AS is_retry, cost, item
            FROM listed LEFT JOIN done USING (key) WHERE kind IS NULL OR kind NOT IN {_LASTING_PROBLEMS}
            ORDER BY is_retry, own_group, position;
        """)
        count, cost = self._connection.execute("SELECT count(*), total(cost) FROM pending").fetchone()
        return count, cost

    def pending(self) -> Iterator[tuple[bool, Item]]:
        """Those items by group, each with whether it has failed before. Such items come last."""
        for is_retry, text in self._connection.execute("SELECT is_retry, item FROM pending"):
            yield is_retry, Item(*json.loads(text))

    def save(self, outcomes: Iterable[tuple[Item, Outcome]]) -> None:
        """All of them, or none."""
        with self._connection:
            for item, outcome in outcomes:
                key = self._key(item)
                notices = [(notice.kind, notice.written) for notice in outcome.notices]
                row = (key, outcome.kind, json.dumps(outcome.cause), json.dumps(notices) if notices else None)
                origin = (self.identity[:16], json.dumps(item.file))
                self._connection.execute("INSERT OR REPLACE INTO done VALUES (?, ?, ?, ?, ?, ?)", row + origin)
                parts = ((key, number, part) for number, part in enumerate(outcome.parts))
                self._connection.executemany("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", parts)

    def results(self, by_group: bool = False) -> Iterator[tuple[Item, Iterator[bytes]]]:
        """Each listed item that has a result, with its parts, in the order of the listing."""
        order = "own_group, position" if by_group else "position"
        query = f"SELECT key, item FROM listed CROSS JOIN done USING (key) WHERE kind = '' ORDER BY {order}"
        for key, text in self._connection.execute(query):
            yield Item(*json.loads(text)), self._parts(key)

    def drain(self) -> Iterator[tuple[Item, Iterator[bytes]]]:
        """Like `results`, up to the first item that is still to do. Each is given once, and then forgotten."""
        query = "SELECT key, item, kind FROM listed CROSS JOIN done USING (key) WHERE position = ?"
        while row := self._connection.execute(query, (self._drained + 1,)).fetchone():
            key, text, kind = row
            self._drained += 1
            if not kind:
                yield Item(*json.loads(text)), self._parts(key)
            with self._connection:
                self._connection.execute("DELETE FROM parts WHERE key = ?", (key,))

    def problems(self) -> list[Problem]:
        query = "SELECT item, kind, cause FROM listed CROSS JOIN done USING (key) WHERE kind != '' ORDER BY position"
        return [
            Problem(Item(*json.loads(text)).id, kind, in_callers_words(json.loads(cause)))
            for text, kind, cause in self._connection.execute(query)
        ]

    def notices(self) -> list[Notice]:
        query = "SELECT notices FROM listed CROSS JOIN done USING (key) WHERE notices IS NOT NULL ORDER BY position"
        return [Notice(*notice) for (text,) in self._connection.execute(query) for notice in json.loads(text)]

    def failed_groups(self) -> Iterator[Item]:
        """One item of each group in which none has a result."""
        query = "SELECT item FROM listed CROSS JOIN done USING (key) GROUP BY own_group HAVING min(kind) != ''"
        return (Item(*json.loads(text)) for (text,) in self._connection.execute(query))

    def prune(self, is_away: Callable[[str], bool] = lambda file: False) -> int:
        """Forget whatever is not listed, but for results whose files are only away. Returns how many those are."""
        self._connection.create_function("is_away", 1, lambda text: is_away(json.loads(text)))
        unlisted = "key NOT IN (SELECT key FROM listed)"
        with self._connection:
            is_spared = "identity = ? AND kind = '' AND is_away(file)"
            self._connection.execute(f"DELETE FROM done WHERE {unlisted} AND NOT ({is_spared})", [self.identity[:16]])
            self._connection.execute("DELETE FROM parts WHERE key NOT IN (SELECT key FROM done)")
        return int(self._connection.execute(f"SELECT count(*) FROM done WHERE {unlisted}").fetchone()[0])

    def clear(self) -> None:
        """Forget every result."""
        self._connection.executescript("BEGIN; DELETE FROM done; DELETE FROM parts; DELETE FROM notes; COMMIT;")

    def read_note(self, name: str) -> Any:
        row = self._connection.execute("SELECT content FROM notes WHERE name = ?", (name,)).fetchone()
        return row and json.loads(row[0])

    def write_note(self, name: str, content: object) -> None:
        with self._connection:
            self._connection.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(content)))

    def _key(self, item: Item) -> bytes:
        return hashlib.blake2b(self._identity + _bytes(f"\0{item.id}\0{item.stamp}"), digest_size=16).digest()

    def _parts(self, key: bytes) -> Iterator[bytes]:
        for (content,) in self._connection.execute("SELECT content FROM parts WHERE key = ? ORDER BY number", (key,)):
            yield content


@contextmanager
def open_store(
    path: Path | None, identity: object, kind: Callable[[sqlite3.Connection, object], Store] = Store
) -> Iterator[Store]:
    """With no path, the store vanishes however the process ends. One that holds no result is not kept either."""
    has_results = True
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path or "", timeout=0, factory=_Connection)) as connection:
            connection.executescript(_SCHEMA)
            try:
                yield kind(connection, identity)
            finally:
                has_results = bool(connection.execute("SELECT 1 FROM done WHERE kind = '' LIMIT 1").fetchone())
    except sqlite3.Error as error:
        raise WavesmithError(f"{path or 'The temporary folder'}: {_cause(error)}") from error
    finally:
        if path and not has_results:
            path.unlink(missing_ok=True)


class _Connection(sqlite3.Connection):
    """It closes its cursors too. A half-read one keeps the file locked, and a traceback can keep such a one alive."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._cursors = WeakSet[sqlite3.Cursor]()

    def execute(self, query: str, parameters: Any = (), /) -> sqlite3.Cursor:
        cursor = super().execute(query, parameters)
        if cursor.description:
            self._cursors.add(cursor)
        return cursor

    def close(self) -> None:
        for cursor in self._cursors:
            cursor.close()
        super().close()


def _cause(error: sqlite3.Error) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith("SQLITE_BUSY"):
        return "another command is working on the same output. Wait for it, or stop it."
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return "is damaged. It holds only results that can be made again: delete it, and repeat the command."
    return f"cannot be written: {error}."


def _bytes(text: str) -> bytes:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="surrogatepass")
