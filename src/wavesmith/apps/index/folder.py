"""The INDEX folder: its description, its model, a table of the recordings in SQLite, and their vectors in shards.

A shard is a bare array. It only grows, and the table names a row only once that is on disk. To remove rows, the others
are copied to a new shard. So a reader that has opened the shards together with the table is never disturbed.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from wavesmith.errors import WavesmithError
from wavesmith.files import read_json
from wavesmith.migrations import FORMAT, INDEX_MIGRATIONS, migrated
from wavesmith.settings import validated

DESCRIPTION = "wavesmith-index.json"
TABLE = "recordings.sqlite"
_WAIT_SECONDS = 600

# Paths and ids are JSON, since a file's name need not be valid Unicode.
SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE IF NOT EXISTS shards (number INTEGER PRIMARY KEY AUTOINCREMENT, type TEXT, size INTEGER, rows INTEGER);
CREATE TABLE IF NOT EXISTS sources (number INTEGER PRIMARY KEY, origin TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS recordings (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, path TEXT, part TEXT, source INTEGER, stamp TEXT, head BLOB,
    digest BLOB, start REAL, end REAL, shard INTEGER, first INTEGER, rows INTEGER, notices TEXT, details BLOB
);
CREATE INDEX IF NOT EXISTS by_path ON recordings (path);
CREATE INDEX IF NOT EXISTS by_head ON recordings (head);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, content BLOB);
COMMIT;
"""


class Description(BaseModel):
    format: int = FORMAT
    holds: Literal["sounds", "voices"]
    model: str
    """Its name when the index was made. The index has its own copy."""
    settings: dict[str, Any]
    """All else that the vectors depend on."""


@dataclass(frozen=True)
class IndexFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model"

    def exists(self) -> bool:
        return (self.path / DESCRIPTION).is_file()

    def description(self) -> Description:
        file = self.path / DESCRIPTION
        if not self.exists():
            raise WavesmithError(
                f"{self.path}: is not an index: it holds no {DESCRIPTION}. `wavesmith index` makes one."
            )
        return validated(Description, migrated(read_json(file), INDEX_MIGRATIONS, file), file)

    def shard(self, number: int) -> Path:
        return self.path / "vectors" / f"{number}.bin"

    @contextmanager
    def connected(self, may_create: bool = False) -> Iterator[sqlite3.Connection]:
        """Keep transactions short: one that reads holds up a commit. Rows that refer to a recording can go with it."""
        file = self.path / TABLE
        if not (may_create or file.is_file()):
            raise WavesmithError(f"{file}: is missing, so the index is damaged. Make it again in a new folder.")
        try:
            with closing(sqlite3.connect(file, timeout=_WAIT_SECONDS)) as connection:
                for pragma in ("trusted_schema = OFF", "secure_delete = ON", "foreign_keys = ON"):
                    connection.execute(f"PRAGMA {pragma}")
                yield connection
        except sqlite3.Error as error:
            raise WavesmithError(f"{file}: cannot be used: {error}.") from error
