"""The people of an index, and their turns."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from wavesmith.apps.gallery.naming import Namer
from wavesmith.apps.index.records import Entry
from wavesmith.apps.recurring.records import appearances_in
from wavesmith.apps.recurring.roster import Roster, label_of
from wavesmith.data.names import name_key
from wavesmith.notices import Notice
from wavesmith.tasks.speaker.scoring import unit_length
from wavesmith.timed import Annotation

_LONG_ENOUGH_SECONDS = 5


class SpeakerTurn(NamedTuple):
    """A row of the table that `voices` writes."""

    path: str
    """The recording's id."""
    start: float
    """Seconds from the start of the whole file."""
    end: float
    speaker: str
    source_path: str


class Person(NamedTuple):
    """A row of the table of people."""

    label: str
    """Such as speaker7. It stays theirs, and is never given to another."""
    speaker: str
    """As in the turns: the name that you or the gallery gave them, or else their label."""
    seconds: float
    """For how long they speak, in all."""
    recordings: int
    """The number in which they speak."""
    path: str
    """The id of the recording with a clip that is typical of them."""
    start: float
    """Where that clip starts in the file."""
    end: float
    """Where it ends."""
    source_path: str
    """That file's absolute path."""


@dataclass(frozen=True)
class RecurringVoices:
    people: list[Person]
    """The most heard first."""
    turns: list[SpeakerTurn]
    """By recording, and then by time."""
    warnings: list[Notice]


def members_of(groups: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each group."""
    numbers, counts = np.unique(groups, return_counts=True)
    return dict(zip(numbers.tolist(), np.split(np.argsort(groups, kind="stable"), counts.cumsum()), strict=False))


def names_of(roster: Roster, namer: Namer | None) -> dict[int, str]:
    """The user's names come first. Two people get one name from the gallery, unless the user has told them apart."""
    names = dict(roster.names)
    if namer is None or not len(roster.appearances):
        return names
    appearances = roster.appearances
    clusters = list(members_of(roster.clusters).values())
    centres = np.array([appearances.profiles.centre(rows) for rows in clusters])
    matches = namer.matches(centres, [appearances.seconds[rows].sum() for rows in clusters])
    holders = {name_key(name): person for person, name in names.items()}
    for match, rows in sorted(zip(matches, clusters, strict=True), key=lambda pair: -pair[0].score):
        person = int(roster.people[rows[0]])
        if match.name and person not in names and appearances.profiles.windows[rows].any():
            holder = holders.setdefault(name_key(match.name), person)
            if holder == person or not {holder, person} <= roster.split_ones:
                names[person] = names.get(holder, match.name)
    return names


def people_of(roster: Roster, names: Mapping[int, str]) -> list[Person]:
    appearances = roster.appearances
    lengths = np.diff(appearances.clips)[:, 0].clip(max=_LONG_ENOUGH_SECONDS)
    people = []
    for number, rows in members_of(roster.people).items():
        closeness = 1 + unit_length(appearances.profiles.vectors[rows]) @ appearances.profiles.centre(rows)
        best = rows[(closeness * lengths[rows]).argmax()]
        entry = appearances.entries[best]
        start, end = appearances.clips[best].tolist()
        people.append(
            Person(
                label_of(number),
                names.get(number, label_of(number)),
                round(float(appearances.seconds[rows].sum()), 3),
                len(set(appearances.profiles.recordings[rows].tolist())),
                entry.recording.id,
                start,
                end,
                entry.source_of(appearances[best].channel),
            )
        )
    return sorted(people, key=lambda person: -person.seconds)


def turns_of(roster: Roster, names: Mapping[int, str]) -> Iterator[tuple[Entry, list[Annotation]]]:
    """For each recording that has any."""
    appearances = roster.appearances
    for entry, rows in groupby(range(len(appearances)), appearances.entries.__getitem__):
        people = {appearances.speakers[row]: int(roster.people[row]) for row in rows}
        turns = []
        for own in appearances_in(appearances.snapshot.details(entry)):
            if person := people.get(own.speaker):
                label = names.get(person, label_of(person))
                turns += [
                    Annotation(a, b, label, None, entry.recording.id, own.channel, "voices") for a, b in own.turns
                ]
        yield entry, _joined(turns)


def rows_of(turns: Iterable[tuple[Entry, list[Annotation]]]) -> Iterator[SpeakerTurn]:
    for entry, own in turns:
        sources = {channel: entry.source_of(channel) for channel in {turn.channel for turn in own}}
        yield from (
            SpeakerTurn(turn.recording, turn.start, turn.end, turn.speaker, sources[turn.channel]) for turn in own
        )


def _joined(turns: list[Annotation]) -> list[Annotation]:
    """Where diarization made two speakers of one person, their turns may touch."""
    joined: list[Annotation] = []
    latest: dict[tuple[str, int | None], int] = {}
    for turn in sorted(turns, key=tuple):
        place = latest.get((turn.speaker, turn.channel))
        if place is not None and turn.start <= joined[place].end:
            joined[place] = replace(joined[place], end=max(turn.end, joined[place].end))
        else:
            latest[turn.speaker, turn.channel] = len(joined)
            joined.append(turn)
    return joined
