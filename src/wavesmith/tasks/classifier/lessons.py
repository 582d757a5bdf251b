"""A classifier as a teacher, and the clips that its answers give a student."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.data.recording import LABEL_SEPARATOR
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.tasks.classifier.labelling import thresholds_of, verdict_of, verdict_pipeline
from wavesmith.tasks.common.lessons import Lessons

_LEAST_CONFIDENCE = 0.5


def answer(teacher: SavedModel, runtime: Runtime, clips: Iterable[Clip]) -> Iterator[np.ndarray]:
    """A row for each window that is not refused: its first sample, its end, and each label's probability."""
    card = teacher.card
    pipeline = Pipeline(runtime, verdict_pipeline(card, runtime).cut, partial(_rows, card), card.sample_rate)
    for _, rows in pipeline.attempt(clips):
        yield rows if isinstance(rows, np.ndarray) else np.empty((0, 2 + len(card.labels)))


def _rows(card: Card, clip: Clip, outputs: Outputs) -> np.ndarray:
    rows = []
    for window, output in outputs:
        verdict = verdict_of(card, clip, iter([(window, output)]))
        if not verdict.is_unfamiliar:
            rows.append([window.start, window.start + len(window.samples), *verdict.probabilities])
    return np.array(rows).reshape(-1, 2 + len(card.labels))


def taught_clips(lessons: Lessons) -> Corpus:
    """The windows that the teacher is sure enough of, with its labels."""
    card = lessons.teacher.card
    table = np.vstack([np.empty((0, 2 + len(card.labels))), *lessons.answers])
    rows = np.repeat(np.arange(len(lessons.answers)), list(map(len, lessons.answers)))
    probabilities = table[:, 2:]
    if (thresholds := thresholds_of(card)) is None:
        is_kept = probabilities.max(1) >= _LEAST_CONFIDENCE
        found = np.eye(len(card.labels), dtype=bool)[probabilities.argmax(1)]
    else:
        is_kept = np.ones(len(table), bool)
        found = probabilities >= thresholds
    clips = lessons.corpus.segments(rows[is_kept].tolist(), table[is_kept, :2].astype(int).tolist())
    labels = [LABEL_SEPARATOR.join(card.labels[place] for place in np.flatnonzero(row)) for row in found[is_kept]]
    note(
        f"The teacher labelled {len(clips):,} clips, {clips.seconds / 60:,.1f} of the "
        f"{lessons.corpus.seconds / 60:,.1f} unlabelled minutes. It refused the rest, or was unsure."
    )
    return replace(
        clips, recordings=[r._replace(label=label) for r, label in zip(clips.recordings, labels, strict=True)]
    )
