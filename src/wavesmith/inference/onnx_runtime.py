"""Running an exported graph, without torch."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError
from wavesmith.inference.lanes import is_in_lane

INPUT_NAME = "signal"
OUTPUT_NAME = "output"


def open_session(graph: bytes, threads: int = 0) -> onnxruntime.InferenceSession:
    """0 threads stands for one a core."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # every failure is also an exception
    # Threads that spin after a run would take the cores from decoding, which comes between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxRuntime:
    """The graph takes no padding, so rows of one length are run together, and the others apart."""

    batch_samples = 40 * SAMPLE_RATE

    def __init__(self, graph: bytes, source: Path | str = "the exported graph") -> None:
        self._session = cache(partial(open_session, graph))
        try:
            self._session(_threads())
        except Exception as error:  # onnxruntime's errors share no base class
            raise WavesmithError(f"{source}: is damaged: {error}") from error

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        session = self._session(_threads())
        outputs: dict[int, np.ndarray] = {}
        for length in set(lengths.tolist()):
            rows = np.flatnonzero(lengths == length)
            (batch,) = session.run([OUTPUT_NAME], {INPUT_NAME: waveforms[rows, :length].astype(np.float32)})
            if len(rows) == len(lengths):
                return batch
            outputs |= zip(rows.tolist(), batch, strict=True)
        padded = np.zeros((len(lengths), *max(output.shape for output in outputs.values())), np.float32)
        for row, output in outputs.items():
            padded[row, : len(output)] = output
        return padded


def _threads() -> int:
    return 1 if is_in_lane() else 0
