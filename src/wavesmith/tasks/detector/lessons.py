"""A detector as a teacher, and the events that its answers give a student."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.console import note
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.events import as_events
from wavesmith.models.store import SavedModel
from wavesmith.tasks.common.lessons import Lessons
from wavesmith.tasks.detector.data import EventCorpus
from wavesmith.tasks.detector.model import DetectorModel


def answer(teacher: SavedModel, runtime: Runtime, clips: Iterable[Clip]) -> Iterator[np.ndarray]:
    """A row for each event: its start, its end, the number of its label, and its score."""
    for _, events in DetectorModel(teacher, runtime)._pipeline({}).attempt(clips):
        yield np.array(events.tolist() if isinstance(events, np.ndarray) else []).reshape(-1, 4)


def with_taught_events(training: EventCorpus, lessons: Lessons) -> EventCorpus:
    numbers = [training.names.index(label) for label in lessons.teacher.card.labels]
    events = [
        as_events([(start, end, numbers[int(label)], 1) for start, end, label, _ in rows.tolist()])
        for rows in lessons.answers
    ]
    taught = EventCorpus.with_events(lessons.corpus, training.names, events)
    note(
        f"The teacher found {sum(map(len, events)):,} events in {lessons.corpus.seconds / 60:,.1f} unlabelled minutes."
    )
    return replace(
        training,
        corpus=training.corpus.joined(taught.corpus),
        events=training.events + taught.events,
        regions=training.regions + taught.regions,
    )
