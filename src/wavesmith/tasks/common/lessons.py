"""What a teacher says of unlabelled recordings, as a student's task receives it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import with_groups
from wavesmith.data.names import name_key
from wavesmith.data.overlap import recording_keys, shares_recording
from wavesmith.data.settings import GroupedDataSettings
from wavesmith.engine.settings import Budget
from wavesmith.inference.runtime import Runtime
from wavesmith.models.store import SavedModel

Answer = Callable[[SavedModel, Runtime, Iterable[Clip]], Iterator[np.ndarray]]
"""Runs a model of one task. Each clip gets a table of numbers, whose columns are the task's own affair."""


@dataclass(frozen=True)
class Lessons:
    teacher: SavedModel
    corpus: Corpus
    answers: list[np.ndarray]
    """For each recording."""
    test: Corpus | None
    """The test part of the labelled data, if it has one."""
    inputs: dict[str, str]
    """Fingerprints, which a resumed run must match."""
    budget: Budget
    """What the teacher has left of the run's."""

    def apart_from(self, training: Corpus, validation: Corpus | None, data: GroupedDataSettings) -> "Lessons":
        """Without the recordings that have labels, and without the groups that are kept for validation or testing."""
        corpus = with_groups(self.corpus, data.group_pattern, data.name_field, strict=False)
        kept_back = [
            with_groups(part, data.group_pattern, data.name_field, strict=False)
            for part in (validation, self.test)
            if part
        ]
        groups = {name_key(recording.speaker) for part in kept_back for recording in part.recordings} - {""}
        # Unlabelled folders follow no layout, so any of them may name a group.
        is_kept_back = np.array(
            [not groups.isdisjoint(map(name_key, (r.speaker, *r.id.split("/")[:-1]))) for r in corpus.recordings],
            bool,
        )
        keys = recording_keys(corpus)
        for part in kept_back:
            is_kept_back |= shares_recording(keys, recording_keys(part))
        if count := int(is_kept_back.sum()):
            note(f"{count:,} unlabelled recordings are left out, because they belong with validation or test data.")
        rows = np.flatnonzero(~(is_kept_back | shares_recording(keys, recording_keys(training)))).tolist()
        return replace(self, corpus=corpus.select(rows), answers=[self.answers[row] for row in rows])
