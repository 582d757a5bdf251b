"""The work on which an exported segmentation model is compared with its source."""

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data.corpus import Corpus
from wavesmith.inference.parity_check import ParityCheck, clips_or_synthetic, on_corpus
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card

_MOST_CHUNKS = 24


@on_corpus
def parity_check(card: Card, whole: Corpus | None) -> ParityCheck:
    """There are no labels, so only the outputs are compared."""
    size = round(card.preprocessing["window_seconds"] * SAMPLE_RATE)
    corpus = whole and whole.sample(_MOST_CHUNKS)
    chunks = [_middle(next(iter(clip.blocks)), size) for clip in clips_or_synthetic(corpus)]

    def run(runtime: Runtime) -> None:
        for chunk in chunks:
            runtime(chunk[None], np.array([size]))

    return ParityCheck("der", False, run, corpus)


def _middle(samples: np.ndarray, size: int) -> np.ndarray:
    first = max(0, len(samples) - size) // 2
    return np.resize(samples[first : first + size], size)
