"""Finding speech, with the Silero voice activity model."""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import onnxruntime

from wavesmith.audio.decode import SAMPLE_RATE

_FRAME, _CONTEXT = 512, 64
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


def speech_seconds(samples: np.ndarray) -> float:
    """How much of the audio is clearly speech, whatever its level."""
    if len(samples) < _FRAME:
        return 0.0
    samples = samples.astype(np.float32)
    padded = np.pad(samples * np.float32(_TARGET_RMS / (samples.std() + 1e-9)), (_CONTEXT, 0))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _CONTEXT + _FRAME)[::_FRAME]
    state = np.zeros((1, 1, 128), np.float32)
    (probabilities,) = _session().run(["speech_probs"], {"input": frames.copy(), "h": state, "c": state})
    return int((probabilities > _CONFIDENT).sum()) * _FRAME / SAMPLE_RATE
