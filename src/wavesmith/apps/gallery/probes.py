"""Telling whether two models give the same vectors, as a model and its export do."""

from dataclasses import dataclass

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE, SAMPLE_TYPE
from wavesmith.audio.synthetic import Voice
from wavesmith.tasks.speaker.model import SpeakerModel

_VOICES = 8
_SECONDS = 1.5
# These are the most that the vectors may differ, as a share of how much those of different voices do.
_ROUNDING = 1e-3
_ROUNDING_TO_INT8 = 0.05


@dataclass(frozen=True)
class Probes:
    """Synthetic voices, and what one model makes of them."""

    audio: np.ndarray
    vectors: np.ndarray
    is_int8: np.ndarray

    @classmethod
    def of(cls, model: SpeakerModel) -> "Probes":
        random = np.random.default_rng(0)
        voices = [Voice.draw(random).speak(_SECONDS, random) for _ in range(_VOICES)]
        audio = np.array([np.resize(samples, round(_SECONDS * SAMPLE_RATE)) for samples in voices], SAMPLE_TYPE)
        return cls(audio, _embedded(audio, model), np.array([_is_int8(model)]))

    def agree_with(self, model: SpeakerModel) -> bool:
        most = _ROUNDING_TO_INT8 if self.is_int8.any() or _is_int8(model) else _ROUNDING
        return self.difference(model) <= most

    def difference(self, model: SpeakerModel) -> float:
        vectors = _embedded(self.audio, model)
        if vectors.shape != self.vectors.shape:
            return np.inf
        spread = np.square(self.vectors - self.vectors.mean(0)).sum()
        return float(np.square(vectors - self.vectors).sum() / max(spread, 1e-12))


def _embedded(audio: np.ndarray, model: SpeakerModel) -> np.ndarray:
    return np.array([model.embed(samples) for samples in audio])


def _is_int8(model: SpeakerModel) -> bool:
    return bool((model._saved.card.export or {}).get("int8"))
