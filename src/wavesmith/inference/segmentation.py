"""A segmentation model: which of a few voices speak in each frame of a short chunk."""

from itertools import combinations
from typing import Any, NoReturn

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.runtime import Runtime
from wavesmith.models.store import SavedModel


def powerset(voices: int, at_once: int) -> np.ndarray:
    """(classes, voices): who speaks in each class. Nobody comes first, then each alone, then each pair."""
    sets = [chosen for size in range(at_once + 1) for chosen in combinations(range(voices), size)]
    return np.array([[voice in chosen for voice in range(voices)] for chosen in sets], np.float32)


class SegmentationModel(LoadedModel):
    """It serves as the `segmentation` of a speaker model's `diarize`."""

    _required_numbers = ("window_seconds", "frame_samples", "first_centre_samples", "voices", "voices_at_once")

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        self._numbers = saved.card.preprocessing
        self._chunk_samples = round(self._numbers["window_seconds"] * SAMPLE_RATE)
        self._classes = powerset(self._numbers["voices"], self._numbers["voices_at_once"])

    def evaluate(self, data: object, **options: Any) -> NoReturn:
        raise WavesmithError(
            f"{self._saved.folder}: a segmentation model is measured together with a speaker model. "
            f"Run: wavesmith evaluate SPEAKER_MODEL {data} --segmentation {self._saved.folder}"
        )

    def _activity(self, output: np.ndarray, frames: int, frame_samples: int) -> tuple[np.ndarray, np.ndarray]:
        """From a chunk's output, for each frame of that size: the probability that each voice speaks, and those of at
        least one voice and of at least two."""
        centres = (np.arange(frames) + 0.5) * frame_samples
        nearest = ((centres - self._numbers["first_centre_samples"]) / self._numbers["frame_samples"]).round()
        probabilities = np.exp(output[nearest.astype(int).clip(0, len(output) - 1)])
        at_least = self._classes.sum(1, keepdims=True) >= np.array([1, 2])
        return probabilities @ self._classes, probabilities @ at_least.astype(np.float32)
