"""Where a model came from and what it has seen, so that no evaluation passes that off as new."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.names import name_key
from wavesmith.data.overlap import recording_keys
from wavesmith.digests import digest
from wavesmith.errors import some_of
from wavesmith.metrics.caveats import LEAK
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice

_USES = {"training": "trained on", "validation": "used to choose and calibrate the model"}
USES = tuple(_USES)
_READS = "seen_reads"


@dataclass(frozen=True)
class Provenance:
    """Speakers by name and files by content, for each of `training` and `validation`; and nanopore reads by id."""

    speakers: dict[str, list[str]]
    digests: dict[str, np.ndarray]
    reads: np.ndarray
    imported: str | None
    licence: str | None

    @classmethod
    def of(cls, model: SavedModel | None) -> "Provenance":
        card = model.card if model else Card(task="", settings={}, preprocessing={})
        extras = model.extras if model else {}
        nothing = np.empty(0, np.uint64)
        return cls(
            {use: card.seen_speakers.get(use, []) for use in _USES},
            {use: extras.get(f"{use}_digests", nothing) for use in _USES},
            extras.get(_READS, nothing),
            card.imported,
            card.licence,
        )

    @classmethod
    def of_all(cls, models: Iterable[SavedModel | None]) -> "Provenance":
        """Of a model that is made of these. All their licences bind it, and an unknown one is said to be so."""
        parts = [cls.of(model) for model in (None, *models)]
        origins = dict.fromkeys(part.imported for part in parts if part.imported)
        licences = list(dict.fromkeys(part.licence for part in parts if part.imported))
        return cls(
            {use: sorted({name for part in parts for name in part.speakers[use]}) for use in _USES},
            {use: np.unique(np.concatenate([part.digests[use] for part in parts])) for use in _USES},
            np.unique(np.concatenate([part.reads for part in parts])),
            "; ".join(origins) or None,
            " AND ".join(licence or "unknown terms" for licence in licences) if any(licences) else None,
        )

    def adding(self, use: str, corpus: Corpus) -> "Provenance":
        speakers = sorted({*self.speakers[use], *(r.speaker for r in corpus.recordings if r.speaker)})
        digests = np.union1d(self.digests[use], recording_keys(corpus))
        return replace(self, speakers=self.speakers | {use: speakers}, digests=self.digests | {use: digests})

    def adding_reads(self, ids: Iterable[str]) -> "Provenance":
        return replace(self, reads=np.union1d(self.reads, _read_digests(ids)))

    @property
    def extras(self) -> dict[str, np.ndarray]:
        arrays = {f"{use}_digests": digests for use, digests in self.digests.items()} | {_READS: self.reads}
        return {name: array for name, array in arrays.items() if len(array)}

    def has_heard(self, corpus: Corpus, use: str) -> np.ndarray:
        """For each clip, whether any channel or time of its recording had this use."""
        return np.asarray(np.isin(recording_keys(corpus), self.digests[use]).any(1))

    def leaks(self, corpus: Corpus, role: str, uses: tuple[str, ...] = USES) -> list[str]:
        """A warning for each way in which the corpus is not new to the model."""
        warnings: list[str] = []
        speakers = {name_key(recording.speaker) for recording in corpus.recordings}
        for use in uses:
            known = np.flatnonzero(self.has_heard(corpus, use))
            overlaps = {
                "speakers": ([name for name in self.speakers[use] if name_key(name) in speakers], len(speakers)),
                "recordings": ([corpus.recordings[index].id for index in known], len(corpus)),
            }
            warnings += [
                _leak(f"{len(names)} of {total} {role} {what} were {_USES[use]} ({some_of(names, 3)})")
                for what, (names, total) in overlaps.items()
                if names
            ]
        return warnings

    def read_leaks(self, ids: Iterable[str]) -> list[str]:
        seen = np.isin(_read_digests(ids), self.reads)
        if not seen.any():
            return []
        return [_leak(f"{seen.sum():,} of {len(seen):,} reads were used to train or choose the model")]


def _leak(finding: str) -> Notice:
    return Notice(LEAK, f"{finding}, so the figures flatter it.")


def _read_digests(ids: Iterable[str]) -> np.ndarray:
    return np.array(sorted(int(digest(name.encode()), 16) for name in ids), np.uint64)
