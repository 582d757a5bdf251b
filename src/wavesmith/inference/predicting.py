"""A model that gives one result for each recording, which `predict` writes as a row."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from wavesmith.audio.clips import Audio
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.sensor_rates import rate_stated
from wavesmith.data.in_memory import Data
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import AudioWork, Results
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.options import SlidingOptions

T = TypeVar("T")


class PredictingModel(LoadedModel, ABC, Generic[T]):
    _prediction: AudioWork[T]
    _columns: Sequence[str]
    """Those of `predict`'s table, after `path`."""

    def predict(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE, channel: int | None = None) -> T:
        """The result for one recording."""
        return self._prediction.of_one(audio, sample_rate, channel)

    def predict_all(self, *inputs: Data, channel: int | None = None, rate: float | None = None) -> Results[T]:
        """Results by id, for files, folders and manifests. Unusable recordings are reported and left out.

        `rate` is that of sensor files which do not state their own.
        """
        with rate_stated(rate):
            return self._prediction.of_all(inputs, channel)

    def _windows(self, options: SlidingOptions) -> AudioWork[list[Any]]:
        """For each window, a record with `start` and `end` that `_cells` takes too."""
        raise WavesmithError(f"--window is for classifiers and anomaly models, and this is a {self.task} model.")

    @abstractmethod
    def _cells(self, result: T) -> list[object]:
        """A result as the cells of `_columns`."""
