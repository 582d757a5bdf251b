"""Who each appearance in an index is, and the user's changes to that. Nothing is stored until `save`."""

import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wavesmith.apps.gallery.candidates import checked_name
from wavesmith.apps.recurring.appearances import Appearances
from wavesmith.apps.recurring.linking import NEW, halves, link
from wavesmith.apps.recurring.tables import write_link
from wavesmith.data.names import name_key
from wavesmith.errors import WavesmithError, some_of

_REMOVED = -2
_MOMENT = re.compile(r"(?P<name>.+)@(?P<seconds>[0-9]+(?:\.[0-9]+)?)", re.DOTALL)


def label_of(person: int) -> str:
    return f"speaker{person}"


class Roster:
    """A cluster is appearances that sound alike. A person is one cluster, or several that the user has merged.

    So someone who is heard both in a studio and by telephone is known again in either.
    """

    def __init__(self, appearances: Appearances) -> None:
        self.appearances = appearances
        table = appearances.snapshot.table
        self.people = np.full(len(appearances), NEW)
        self.clusters = np.full(len(appearances), NEW)
        for recording, speaker, *stored in table.execute("SELECT recording, speaker, person, cluster FROM links"):
            if (row := appearances.rows.get((recording, speaker))) is not None:
                self.people[row], self.clusters[row] = stored
        self.names: dict[int, str] = dict(table.execute("SELECT number, name FROM people WHERE name IS NOT NULL"))
        self.split_ones = {number for (number,) in table.execute("SELECT number FROM people WHERE is_split")}
        """Those whom the user has told apart from another."""
        self._last = table.execute("SELECT total(seq) FROM sqlite_sequence WHERE name = 'people'").fetchone()[0]
        self._last_cluster = table.execute("SELECT coalesce(max(cluster), -1) FROM links").fetchone()[0]
        self._stored = np.stack([self.people, self.clusters])
        self._changed: set[int] = set()
        self._gone: set[int] = set()

    def link_new(self) -> None:
        """No appearance that has a person gets another. New people are numbered from the most heard."""
        is_new = self.people == NEW
        if not is_new.any():
            return
        owners = dict(zip(self.clusters[~is_new].tolist(), self.people[~is_new].tolist(), strict=True))
        linked = link(self.appearances.profiles, self.clusters)
        seconds = np.bincount(linked, self.appearances.seconds)
        numbers = np.arange(len(seconds))
        for cluster in np.argsort(-seconds, kind="stable").tolist():
            if seconds[cluster] and cluster not in owners:
                numbers[cluster] = self._new_cluster()
                owners[cluster] = self._new_person()
        self.people[is_new] = [owners[cluster] for cluster in linked[is_new].tolist()]
        self.clusters = numbers[linked]

    def find(self, who: str) -> int | None:
        """The person with this label or name."""
        key = name_key(str(who))
        if found := re.fullmatch(r"speaker([0-9]{1,15})", key):
            return int(found[1]) if (self.people == int(found[1])).any() else None
        return next((person for person, name in self.names.items() if name_key(name) == key), None)

    def name(self, who: str, name: str) -> None:
        """Their own label as the name takes a name away."""
        person = self._person(who)
        self._changed.add(person)
        if name_key(str(name)) == label_of(person):
            self.names.pop(person, None)
            return
        name = checked_name(name)
        if (other := self.find(name)) not in (None, person):
            raise WavesmithError(
                f"{name}: is already the name of {label_of(other or 0)}. If they are one person, merge them."
            )
        self.names[person] = name

    def merge(self, who: str, into: str) -> None:
        person = self._person(who)
        kept = self._person(into)
        if person == kept:
            raise WavesmithError(f"--merge: {who} and {into} are one person already.")
        if person in self.names:
            self.names.setdefault(kept, self.names[person])
        self._changed.add(kept)
        self._replace(person, kept)

    def split(self, who: str, places: Sequence[str | Path]) -> int:
        """Make a new person of their appearances in those places or, given none, of those that sound different."""
        person = self._person(who)
        rows = np.flatnonzero(self.people == person)
        if len(rows) == 1:
            raise WavesmithError(f"--split: {who} is one speaker of one recording, which cannot be divided.")
        if places:
            moved = np.unique([row for place in places for row in self._rows_at(who, rows, str(place))])
        else:
            moved = rows[halves(self.appearances.profiles.of_rows(rows))]
        if len(moved) == len(rows):
            raise WavesmithError(f"--split: that is all of {who}. Name only the recordings that are of someone else.")
        new = self._new_person()
        self.people[moved] = new
        clusters = {cluster: self._new_cluster() for cluster in np.unique(self.clusters[moved]).tolist()}
        self.clusters[moved] = [clusters[cluster] for cluster in self.clusters[moved].tolist()]
        self.split_ones |= {person, new}
        self._changed.add(person)
        return new

    def remove(self, who: Sequence[str]) -> None:
        for person in {self._person(one) for one in who}:
            self._replace(person, _REMOVED)

    def save(self, table: sqlite3.Connection) -> None:
        """Call it within a transaction."""
        people = [(person, self.names.get(person), person in self.split_ones) for person in sorted(self._changed)]
        table.executemany("INSERT OR REPLACE INTO people VALUES (?, ?, ?)", people)
        table.executemany("DELETE FROM people WHERE number = ?", ([person] for person in self._gone))
        for row in np.flatnonzero((self._stored != [self.people, self.clusters]).any(0)).tolist():
            person = None if self.people[row] == _REMOVED else int(self.people[row])
            recording = self.appearances.entries[row].number
            write_link(table, recording, self.appearances[row], person, int(self.clusters[row]))
        table.execute("DELETE FROM links WHERE person NOT IN (SELECT number FROM people) AND person IS NOT NULL")

    def _person(self, who: str) -> int:
        person = self.find(who)
        if person is None:
            index = self.appearances.snapshot.folder.path
            named = f" Its names are {some_of(sorted(self.names.values()))}." if self.names else ""
            raise WavesmithError(f"{index}: nobody in it has the label or name {who}.{named}")
        return person

    def _rows_at(self, who: str, rows: np.ndarray, place: str) -> list[int]:
        """A place is a recording's id or file, and perhaps a moment in it, as in `a.wav@12.5`."""
        found = self._rows_in(rows, place)
        if not found and (moment := _MOMENT.fullmatch(place)):
            time = float(moment["seconds"])
            found = self._rows_in(rows, moment["name"])
            found = [row for row in found if any(start <= time <= end for start, end in self.appearances[row].turns)]
        if not found:
            raise WavesmithError(f"--split: {who} does not speak in {place}.")
        files = sorted({self.appearances.entries[row].recording.path for row in found})
        if len(files) > 1:
            raise WavesmithError(f"--split: {place} may be {some_of(files)}. Give the file's whole path.")
        return found

    def _rows_in(self, rows: np.ndarray, name: str) -> list[int]:
        entries = self.appearances.entries
        names = {name, str(Path(name).resolve())}
        return [row for row in rows if names & {entries[row].recording.id, entries[row].recording.path}]

    def _replace(self, person: int, other: int) -> None:
        self.people[self.people == person] = other
        self.names.pop(person, None)
        self._gone.add(person)

    def _new_person(self) -> int:
        self._last = int(self._last) + 1
        self._changed.add(self._last)
        return self._last

    def _new_cluster(self) -> int:
        self._last_cluster += 1
        return int(self._last_cluster)
