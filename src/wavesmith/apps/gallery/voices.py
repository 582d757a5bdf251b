"""The enrolled clips of a gallery, as a table."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from wavesmith.tasks.speaker.scoring import unit_length

_SCORES_AT_ONCE = 20_000_000


@dataclass(frozen=True, eq=False)
class Voices:
    """One row a clip."""

    speakers: list[str]
    ids: list[str]
    sources: list[str]
    """The file, with any span and channel, as in a table's `source_path`. It is empty where none is known."""
    digests: np.ndarray
    """Of the samples, so that a clip is known again under another name."""
    footprints: np.ndarray
    """The digests of the samples and of the source's bytes, then the span in milliseconds. What is unknown is 0."""
    seconds: np.ndarray
    """Of speech, or 0 if that is unknown."""
    vectors: np.ndarray

    @classmethod
    def of(cls, speakers: list[str], ids: list[str], digests: np.ndarray, vectors: np.ndarray) -> "Voices":
        """Clips of which nothing else is known."""
        footprints = np.zeros((len(ids), 4), np.uint64)
        return cls(speakers, ids, [""] * len(ids), digests, footprints, np.zeros(len(ids), np.float32), vectors)

    @classmethod
    def empty(cls) -> "Voices":
        return cls.of([], [], np.empty(0, np.uint64), np.empty((0, 0), np.float32))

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
        columns: list[Any] = [
            column[list(rows)] if isinstance(column, np.ndarray) else [column[row] for row in rows]
            for column in self.columns
        ]
        return Voices(*columns)

    def followed_by(self, other: "Voices") -> "Voices":
        if not (len(self) and len(other)):
            return other if len(other) else self
        columns: list[Any] = [
            np.concatenate([first, second]) if isinstance(first, np.ndarray) else first + second
            for first, second in zip(self.columns, other.columns, strict=True)
        ]
        return Voices(*columns)

    def with_distinct_ids(self) -> "Voices":
        """A person's second clip with one id gets a number, so that each can be removed."""
        taken: dict[tuple[str, str], None] = {}
        for speaker, clip in zip(self.speakers, self.ids, strict=True):
            forms = chain([clip], (f"{clip} ({number})" for number in count(2)))
            taken[next((speaker, form) for form in forms if (speaker, form) not in taken)] = None
        return replace(self, ids=[clip for _, clip in taken])

    @property
    def columns(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]
