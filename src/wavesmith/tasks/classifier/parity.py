"""The work on which an exported classifier is compared with its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wavesmith.inference.inputs import clips_of, synthetic_clips
from wavesmith.inference.loaded_model import parity_corpus
from wavesmith.inference.runtime import ParityCheck, Runtime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.classifier.model import probability_pipeline

_MOST_CLIPS = 1000


@contextmanager
def parity_check(saved: SavedModel, data: Path | None) -> Iterator[ParityCheck]:
    with parity_corpus(saved.card, data) as whole:
        corpus = whole.sample(_MOST_CLIPS) if whole else None
        labels = np.array(saved.card.labels)
        truth = [recording.label for recording in corpus.recordings] if corpus else []

        def run(runtime: Runtime) -> float | None:
            found = probability_pipeline(saved.card, runtime).run(clips_of(corpus) if corpus else synthetic_clips())
            return float(np.mean(labels[np.argmax(found, 1)] == truth)) if np.isin(truth, labels).any() else None

        yield ParityCheck("accuracy", True, run)
