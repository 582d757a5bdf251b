"""The work on which an exported segmentation model is compared with its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.inference.inputs import clips_of, synthetic_clips
from wavesmith.inference.loaded_model import parity_corpus
from wavesmith.inference.runtime import ParityCheck, Runtime
from wavesmith.models.store import SavedModel

_MOST_CHUNKS = 24


@contextmanager
def parity_check(saved: SavedModel, data: Path | None) -> Iterator[ParityCheck]:
    """There are no labels, so only the outputs are compared."""
    size = round(saved.card.preprocessing["window_seconds"] * SAMPLE_RATE)
    with parity_corpus(saved.card, data) as corpus:
        clips = clips_of(corpus.sample(_MOST_CHUNKS)) if corpus else synthetic_clips()
        chunks = [_middle(next(iter(clip.blocks)), size) for clip in clips]

    def run(runtime: Runtime) -> None:
        for chunk in chunks:
            runtime(chunk[None], np.array([size]))

    yield ParityCheck("der", False, run)


def _middle(samples: np.ndarray, size: int) -> np.ndarray:
    first = max(0, len(samples) - size) // 2
    return np.resize(samples[first : first + size], size)
