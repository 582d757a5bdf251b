"""Voice activity detection (VAD), with Silero's model."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import distribution

import numpy as np
import onnxruntime

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.tape import Tape
from wavesmith.inference.lanes import stoppable
from wavesmith.timed import Annotation
from wavesmith.windows import sliding_windows

# In samples, as Silero's model takes them.
_FRAME = 512
_CONTEXT = 64
_WINDOW_SAMPLES = 940 * _FRAME
"""About 30 s, each brought to one level."""
_SHORT_WINDOW_SAMPLES = 94 * _FRAME
_PROBABLE = 0.5
_LEAST_CONFIDENT_FRAMES = 3
_TARGET_RMS = 0.05
_CONFIDENT = 0.9
"""Machine noise passes the usual 0.5 for a few frames at a time."""


@cache
def _session() -> onnxruntime.InferenceSession:
    # Importing the package would import torch and set it to one thread, so only its file is used.
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def speech_probabilities(samples: np.ndarray) -> np.ndarray:
    """One for each frame, whatever the level of the audio."""
    if len(samples) < _FRAME:
        return np.empty(0, np.float32)
    samples = samples.astype(np.float32)
    padded = np.pad(samples * np.float32(_TARGET_RMS / (samples.std() + 1e-9)), (_CONTEXT, 0))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _CONTEXT + _FRAME)[::_FRAME]
    state = np.zeros((1, 1, 128), np.float32)
    (probabilities,) = _session().run(["speech_probs"], {"input": frames.copy(), "h": state, "c": state})
    return probabilities.ravel()


def speech_segments(blocks: Iterable[np.ndarray]) -> list[Annotation]:
    """The stretches that are probably speech, and in which some of it clearly is."""
    return probable_segments(stream_probabilities(blocks), _PROBABLE)


def stream_probabilities(blocks: Iterable[np.ndarray], window_samples: int = _WINDOW_SAMPLES) -> np.ndarray:
    windows = sliding_windows(blocks, window_samples, window_samples, least_rest=window_samples // 2)
    return np.concatenate([[], *(speech_probabilities(window.samples) for window in windows)])


def conversation_probabilities(tape: Tape) -> np.ndarray:
    """The detector adapts to a loud or clear voice, and then misses a fainter one. So it also reads short windows."""
    passes = [stream_probabilities(stoppable(tape), size) for size in (_WINDOW_SAMPLES, _SHORT_WINDOW_SAMPLES)]
    return np.max(passes, axis=0)


def probable_segments(probabilities: np.ndarray, least: float) -> list[Annotation]:
    if (probabilities > _CONFIDENT).sum() < _LEAST_CONFIDENT_FRAMES:
        return []
    stretches = np.flatnonzero(np.diff(probabilities > least, prepend=0, append=0)).reshape(-1, 2).tolist()
    return [
        Annotation(first * _FRAME / SAMPLE_RATE, end * _FRAME / SAMPLE_RATE)
        for first, end in stretches
        if (probabilities[first:end] > _CONFIDENT).any()
    ]
