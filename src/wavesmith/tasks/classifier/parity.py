"""The work on which an exported classifier is compared with its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path

import numpy as np

from wavesmith.data.labels import labels_of
from wavesmith.inference.inputs import clips_of, synthetic_clips
from wavesmith.inference.loaded_model import parity_corpus
from wavesmith.inference.runtime import ParityCheck, Runtime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.classifier.labelling import probability_pipeline, thresholds_of

_MOST_CLIPS = 1000


@contextmanager
def parity_check(saved: SavedModel, data: Path | None) -> Iterator[ParityCheck]:
    with parity_corpus(saved.card, data) as whole:
        corpus = whole.sample(_MOST_CLIPS) if whole else None
        labels = saved.card.labels
        thresholds = thresholds_of(saved.card)
        cells = [recording.label for recording in corpus.recordings] if corpus else []
        truth = [{cell} if thresholds is None else set(labels_of(cell)) for cell in cells]

        def run(runtime: Runtime) -> float | None:
            rows = probability_pipeline(saved.card, runtime).run(clips_of(corpus) if corpus else synthetic_clips())
            if set().union(*truth).isdisjoint(labels):
                return None
            found = (
                {labels[row.argmax()]} if thresholds is None else set(compress(labels, row >= thresholds))
                for row in rows
            )
            return float(np.mean([a == b for a, b in zip(found, truth, strict=True)]))

        yield ParityCheck("accuracy", True, run)
