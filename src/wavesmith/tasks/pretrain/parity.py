"""The work on which an exported encoder is compared with its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.inference.inputs import clips_of, synthetic_clips
from wavesmith.inference.loaded_model import parity_corpus
from wavesmith.inference.runtime import ParityCheck, Runtime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.pretrain.frames import FrameReader
from wavesmith.tasks.pretrain.probe import fit_probe

_MOST_CLIPS = 2000
_MOST_SECONDS = 2000


@contextmanager
def parity_check(saved: SavedModel, data: Path | None) -> Iterator[ParityCheck]:
    """With labels, a probe is fitted to the source's features of half the clips, and judged on the others."""
    with parity_corpus(saved.card, data) as whole:
        corpus = whole and whole.sample(min(_MOST_CLIPS, max(4, round(len(whole) * _MOST_SECONDS / whole.seconds))))
        labels = np.array([recording.label for recording in corpus.recordings] if corpus else [])
        probes: list[Any] = []

        def run(runtime: Runtime) -> float | None:
            reader = FrameReader.of(saved.card, runtime)
            rows = reader.statistics(clips_of(corpus) if corpus else synthetic_clips())
            if not 2 <= len(set(labels[::2])) <= len(labels) // 8:
                return None
            if not probes:
                probes.append(fit_probe(rows[::2], labels[::2]))
            return float(probes[0].score(rows[1::2], labels[1::2]))

        yield ParityCheck("accuracy", True, run)
