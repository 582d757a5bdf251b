"""Remembering what a model has seen, so that no evaluation passes it off as new."""

from dataclasses import dataclass

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.errors import some_of
from wavesmith.inference.saved_model import SavedModel

_USES = {"training": "trained on", "validation": "used to choose and calibrate the model"}


@dataclass(frozen=True)
class Seen:
    """Speakers by name and files by content, for each of `training` and `validation`."""

    speakers: dict[str, list[str]]
    digests: dict[str, np.ndarray]

    @classmethod
    def by(cls, model: SavedModel | None) -> "Seen":
        speakers, extras = (model.card.seen_speakers, model.extras) if model else ({}, {})
        digests = {use: extras.get(f"{use}_digests", np.empty(0, np.uint64)) for use in _USES}
        return cls({use: speakers.get(use, []) for use in _USES}, digests)

    def adding(self, use: str, corpus: Corpus) -> "Seen":
        speakers = sorted({*self.speakers[use], *(r.speaker for r in corpus.recordings if r.speaker)})
        digests = np.union1d(self.digests[use], corpus.file_digests())
        return Seen(self.speakers | {use: speakers}, self.digests | {use: digests})

    @property
    def extras(self) -> dict[str, np.ndarray]:
        return {f"{use}_digests": digests for use, digests in self.digests.items()}

    def leaks(self, corpus: Corpus, role: str, uses: tuple[str, ...] = tuple(_USES)) -> list[str]:
        """A warning for each way in which the corpus is not new to the model."""
        warnings = []
        speakers = {recording.speaker for recording in corpus.recordings}
        for use in uses:
            known = np.flatnonzero(np.isin(corpus.file_digests(), self.digests[use]))
            overlaps = {
                "speakers": (sorted(speakers.intersection(self.speakers[use])), len(speakers)),
                "recordings": ([corpus.recordings[index].id for index in known], len(corpus)),
            }
            warnings += [
                f"{len(names)} of {total} {role} {what} were {_USES[use]} ({some_of(names, 3)}), "
                "so the figures flatter it."
                for what, (names, total) in overlaps.items()
                if names
            ]
        return warnings
