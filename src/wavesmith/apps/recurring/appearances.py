"""All the speakers of an index's recordings, as arrays."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from wavesmith.apps.index.folder import IndexFolder
from wavesmith.apps.index.records import Entry
from wavesmith.apps.index.snapshot import Snapshot
from wavesmith.apps.recurring.profiles import Profiles
from wavesmith.apps.recurring.records import Appearance, appearances_in
from wavesmith.apps.recurring.tables import create_tables
from wavesmith.errors import WavesmithError


def require_voices(path: Path) -> IndexFolder:
    folder = IndexFolder(path)
    if folder.description().holds != "voices":
        raise WavesmithError(f"{path}: holds sounds, not voices. Make an index with a speaker model.")
    return folder


@dataclass(frozen=True)
class Appearances:
    """A row each, in the order of their paths. Their turns are read only when asked for."""

    snapshot: Snapshot
    entries: list[Entry]
    speakers: list[int]
    seconds: np.ndarray
    clips: np.ndarray
    profiles: Profiles

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Appearances":
        """Without those that were removed, and that a running `index` has yet to erase again."""
        create_tables(snapshot.table)
        removed = set(snapshot.table.execute("SELECT recording, speaker FROM links WHERE person IS NULL"))
        size = max((shard.size for shard in snapshot.shards.values()), default=0)
        vectors = np.empty((snapshot.totals()[2], size), np.float32)
        entries: list[Entry] = []
        speakers = []
        facts = []
        for entry in snapshot.entries():
            for own, vector in zip(appearances_in(snapshot.details(entry)), snapshot.vectors(entry), strict=True):
                if (entry.number, own.speaker) not in removed:
                    vectors[len(entries)] = vector
                    entries.append(entry)
                    speakers.append(own.speaker)
                    facts.append((own.seconds, own.windows, own.stranger, *own.clip))
        columns = np.reshape(facts, (-1, 5))
        recordings = np.array([entry.number for entry in entries], int)
        profiles = Profiles(vectors[: len(entries)], columns[:, 1], columns[:, 2], recordings)
        return cls(snapshot, entries, speakers, columns[:, 0], columns[:, 3:], profiles)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, row: int) -> Appearance:
        own = appearances_in(self.snapshot.details(self.entries[row]))
        return next(appearance for appearance in own if appearance.speaker == self.speakers[row])

    @cached_property
    def rows(self) -> dict[tuple[int, int], int]:
        """By the numbers of the recording and of the speaker in it."""
        return {(entry.number, self.speakers[row]): row for row, entry in enumerate(self.entries)}
