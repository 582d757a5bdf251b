"""Embedding the windows, which is most of the work."""

from collections.abc import Sequence

import numpy as np

from wavesmith.apps.diarization.frames import FRAME_SAMPLES, Frames, frames_in, levelled, read
from wavesmith.audio.tape import Tape
from wavesmith.inference.batches import run_pieces
from wavesmith.inference.runtime import Runtime
from wavesmith.tasks.speaker.several_voices import SPEEDS, played_at

_STEP_FRAMES = 50
_SHORTEST_FRAMES = 100
_LONGEST_FRAMES = 200
_STRANGER_FRAMES = 150


def embed_windows(tape: Tape, windows: Sequence[list[Frames]], runtime: Runtime) -> np.ndarray:
    """Each is cropped, or repeated, to one of a few lengths, so that batches are full and need no padding."""
    lengths = np.array([frames_in(window) for window in windows])
    sizes = ((lengths / _STEP_FRAMES).round().astype(int) * _STEP_FRAMES).clip(_SHORTEST_FRAMES, _LONGEST_FRAMES)
    pieces = (_fitted(read(tape, own), size * FRAME_SAMPLES) for own, size in zip(windows, sizes.tolist(), strict=True))
    return np.array(list(run_pieces(runtime, pieces)))


def _fitted(samples: np.ndarray, size: int) -> np.ndarray:
    first = max(0, len(samples) - size) // 2
    return np.resize(levelled(samples[first : first + size]), size)


def stranger_cosine(samples: Sequence[np.ndarray], runtime: Runtime) -> float:
    """What this model gives two different voices in this recording, even if it holds only one.

    Speech that is played faster, and speech that is played slower, are of two people who share a microphone.
    """
    size = _STRANGER_FRAMES * FRAME_SAMPLES
    speeds = np.resize(SPEEDS, len(samples))
    pieces = (_fitted(played_at(*pair), size) for pair in zip(samples, speeds, strict=True))
    vectors = np.array(list(run_pieces(runtime, pieces)))
    return float(vectors[::2].mean(0) @ vectors[1::2].mean(0))
