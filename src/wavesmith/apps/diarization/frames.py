"""The grid of 10 ms frames on which diarization works."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.tape import Tape

FRAME_SAMPLES = 160
FRAMES_A_SECOND = SAMPLE_RATE // FRAME_SAMPLES
_TARGET_RMS = 0.05
_LEAST_RMS = 1e-6

Frames = tuple[int, int]
"""The first frame, and the one after the last."""


def runs(flags: np.ndarray) -> list[Frames]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def bridged(flags: np.ndarray, frames: int) -> np.ndarray:
    """With the inner gaps of up to this many frames filled."""
    filled = flags.copy()
    for first, end in runs(~flags):
        if first > 0 and end < len(flags) and end - first <= frames:
            filled[first:end] = True
    return filled


def even_pieces(span: Frames, longest: int) -> list[Frames]:
    first, end = span
    edges = np.linspace(first, end, -(-(end - first) // longest) + 1).round().astype(int).tolist()
    return list(pairwise(edges))


def frames_in(spans: list[Frames]) -> int:
    return sum(end - first for first, end in spans)


def frames_of(tape: Tape) -> int:
    return tape.length // FRAME_SAMPLES


def read(tape: Tape, spans: Iterable[Frames]) -> np.ndarray:
    """The spans' samples, one after another."""
    return np.concatenate([tape.samples(first * FRAME_SAMPLES, end * FRAME_SAMPLES) for first, end in spans])


def levelled(samples: np.ndarray) -> np.ndarray:
    """At one loudness, so that no model's floor swallows quiet speech."""
    centred = samples - samples.mean(dtype=np.float32).reshape(1)
    return centred * np.float32(_TARGET_RMS / max(centred.std(), _LEAST_RMS))
