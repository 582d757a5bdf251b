"""The tables in which an index keeps who each appearance is. They hold no vectors.

A link outlives its recording until the end of the next `index`, so that a file which was saved anew keeps its people.
The link of a removed appearance has no person, and stays for good, so that the appearance is removed each time.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from filelock import FileLock

from wavesmith.apps.index.folder import IndexFolder
from wavesmith.apps.index.records import unpacked
from wavesmith.apps.recurring.records import Appearance, appearances_in
from wavesmith.files import write_errors_named

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS people (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, is_split INTEGER)",
    """CREATE TABLE IF NOT EXISTS links (
        recording INTEGER, speaker INTEGER, person INTEGER, cluster INTEGER,
        path TEXT, digest BLOB, channel INTEGER, turns TEXT, PRIMARY KEY (recording, speaker)
    )""",
    "CREATE INDEX IF NOT EXISTS links_by_path ON links (path)",
    "CREATE INDEX IF NOT EXISTS links_by_digest ON links (digest)",
)
_TURNS_KEPT = 20
_SAME_TIME_SECONDS = 0.15
_LEAST_SHARE_OF_TIMES = 0.6


def create_tables(table: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        table.execute(statement)


@contextmanager
def people_locked(folder: IndexFolder) -> Iterator[None]:
    """Those who change the people take turns. The index can grow meanwhile."""
    lock = FileLock(folder.path / ".people.lock")
    with write_errors_named(folder.path):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def has_unlinked(table: sqlite3.Connection) -> bool:
    linked = "SELECT count(person) FROM links WHERE recording = number"
    return bool(table.execute(f"SELECT 1 FROM recordings WHERE rows > ({linked}) LIMIT 1").fetchone())


def write_link(
    table: sqlite3.Connection, recording: int, appearance: Appearance, person: int | None, cluster: int
) -> None:
    turns = json.dumps(appearance.turns[:_TURNS_KEPT])
    table.execute(
        "INSERT OR REPLACE INTO links SELECT number, ?, ?, ?, path, digest, ?, ? FROM recordings WHERE number = ?",
        (appearance.speaker, person, cluster, appearance.channel, turns, recording),
    )


def carry_over(table: sqlite3.Connection) -> None:
    """In a file that was diarized before, whoever speaks at the same times is the same person, or is removed again."""
    table.execute(
        """UPDATE links SET path = (SELECT path FROM recordings WHERE number = recording)
        WHERE path != (SELECT path FROM recordings WHERE number = recording)"""
    )
    query = """SELECT number, details, person, cluster, channel, turns, links.digest = recordings.digest
        FROM recordings JOIN links ON links.path = recordings.path OR (links.digest = recordings.digest
            AND length(links.digest))
        WHERE number NOT IN (SELECT recording FROM links) ORDER BY person IS NULL, recording"""
    for number, details, person, cluster, channel, text, is_copy in table.execute(query).fetchall():
        turns = json.loads(text)
        # One turn may simply fill a file of a fixed length, whoever speaks in it.
        if person is None or is_copy or len(turns) > 1:
            for appearance in appearances_in(unpacked(details)):
                if appearance.channel == channel and _are_same_turns(turns, appearance.turns):
                    write_link(table, number, appearance, person, cluster)


def forget_departed(table: sqlite3.Connection) -> None:
    """The links of recordings that are gone, and the people who were heard only there."""
    table.execute("DELETE FROM links WHERE person IS NOT NULL AND recording NOT IN (SELECT number FROM recordings)")
    table.execute("DELETE FROM people WHERE number NOT IN (SELECT person FROM links WHERE person IS NOT NULL)")


def _are_same_turns(before: Sequence[Sequence[float]], now: Sequence[Sequence[float]]) -> bool:
    old = np.array(before)
    new = np.array([turn for turn in now if turn[0] < old[-1, 1]]).reshape(-1, 2)
    shared = (np.abs(old[:, None] - new) <= _SAME_TIME_SECONDS).any(1).sum()
    return bool(shared >= max(2, _LEAST_SHARE_OF_TIMES * min(old.size, new.size)))
