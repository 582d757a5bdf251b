"""The enrolled clips of a gallery, as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavesmith.tasks.speaker.scoring import unit_length

_SCORES_AT_ONCE = 20_000_000


@dataclass(frozen=True, eq=False)
class Voices:
    """One row a clip."""

    speakers: list[str]
    ids: list[str]
    digests: np.ndarray
    """Of the samples, so that a clip is known again under another name."""
    vectors: np.ndarray

    @classmethod
    def empty(cls) -> "Voices":
        return cls([], [], np.empty(0, np.uint64), np.empty((0, 0), np.float32))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def names(self) -> list[str]:
        return sorted(set(self.speakers))

    @cached_property
    def owners(self) -> np.ndarray:
        """For each clip, its speaker's place in `names`."""
        places = {name: place for place, name in enumerate(self.names)}
        return np.array([places[speaker] for speaker in self.speakers], np.int64)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.owners, minlength=len(self.names))

    @cached_property
    def centres(self) -> np.ndarray:
        """For each name, the direction of the mean of its vectors."""
        sums = np.zeros((len(self.names), self.vectors.shape[1]), np.float32)
        np.add.at(sums, self.owners, self.vectors)
        return unit_length(sums)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """For each name, its clips."""
        return np.split(np.argsort(self.owners, kind="stable"), np.cumsum(self.counts)[:-1])

    def own_scores(self, person: int) -> np.ndarray:
        """Each of a person's clips against the centre of their others."""
        vectors = self.vectors[self.rows[person]]
        return np.einsum("ij,ij->i", vectors, unit_length(vectors.sum(0) - vectors))

    def nearest(self, vectors: np.ndarray, excluded: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """For each vector, the person with the highest score, bar the `excluded` one, and that score."""
        people = np.empty(len(vectors), np.int64)
        best = np.empty(len(vectors), np.float32)
        step = max(1, _SCORES_AT_ONCE // len(self.names))
        for first in range(0, len(vectors), step):
            part = slice(first, first + step)
            scores = vectors[part] @ self.centres.T
            if excluded is not None:
                scores[np.arange(len(scores)), excluded[part]] = -1
            people[part] = scores.argmax(1)
            best[part] = scores.max(1)
        return people, best.clip(-1, 1)

    def select(self, rows: Sequence[int]) -> "Voices":
        speakers = [self.speakers[row] for row in rows]
        return Voices(speakers, [self.ids[row] for row in rows], self.digests[list(rows)], self.vectors[list(rows)])

    def without(self, names: set[str]) -> "Voices":
        return self.select([row for row, speaker in enumerate(self.speakers) if speaker not in names])

    def joined(self, new: "Voices") -> "Voices":
        """With those of the new clips that their speakers do not have yet, at the end."""
        known = set(zip(self.speakers, self.digests.tolist(), strict=True))
        rows: dict[tuple[str, int], int] = {}
        for row, key in enumerate(zip(new.speakers, new.digests.tolist(), strict=True)):
            if key not in known:
                rows.setdefault(key, row)
        new = new.select(list(rows.values()))
        if not len(self):
            return new
        digests = np.concatenate([self.digests, new.digests])
        vectors = np.concatenate([self.vectors, new.vectors])
        return Voices(self.speakers + new.speakers, self.ids + new.ids, digests, vectors)
