"""The recording conditions that a calibration covers, and how other audio departs from them."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, PositiveFloat

from wavesmith.tasks.speaker.calibration.acoustics import ASPECTS, LEAST_DEVIATIONS

_SIZE = len(LEAST_DEVIATIONS)
_CHANNEL = 2
"""The first aspects change an embedding. The others are only signs of another kind of recording."""
_LEAST_LIMIT = 2.5
_COVERED = 0.98
_LEAST_SHARED_LIMIT = 1.35
_SHARED_COVERED = 0.85


class Departure(NamedTuple):
    """How far one recording lies from the calibration's."""

    distances: np.ndarray
    """For each aspect, in deviations."""
    is_far: bool
    is_unusual: bool
    """Which matters only if the other is too: two that depart alike score high, whoever speaks."""

    @property
    def aspect(self) -> str:
        return list(ASPECTS)[int(self.distances[: _CHANNEL if self.is_far else None].argmax())]


class Conditions(BaseModel):
    mean: Annotated[list[FiniteFloat], Field(min_length=_SIZE, max_length=_SIZE)]
    deviation: Annotated[list[PositiveFloat], Field(min_length=_SIZE, max_length=_SIZE)]
    limits: Annotated[list[PositiveFloat], Field(min_length=_CHANNEL, max_length=_CHANNEL)]
    shared_limit: PositiveFloat
    """Of all aspects together."""

    @classmethod
    def of(cls, acoustics: np.ndarray, speakers: np.ndarray) -> "Conditions":
        """The limits come from how far each speaker lies from the others, as a new one will."""
        distances = np.concatenate(
            [_distances(acoustics[speakers == one], *_moments(acoustics[speakers != one])) for one in set(speakers)]
        )
        mean, deviation = _moments(acoustics)
        return cls(
            mean=mean.tolist(),
            deviation=deviation.tolist(),
            limits=np.quantile(distances[:, :_CHANNEL], _COVERED, axis=0).clip(min=_LEAST_LIMIT).tolist(),
            shared_limit=max(float(np.quantile(_root_mean_square(distances), _SHARED_COVERED)), _LEAST_SHARED_LIMIT),
        )

    def departure(self, acoustics: np.ndarray) -> Departure:
        distances = _distances(acoustics[None], np.array(self.mean), np.array(self.deviation))[0]
        is_far = bool((distances[:_CHANNEL] > self.limits).any())
        return Departure(distances, is_far, bool(_root_mean_square(distances) > self.shared_limit))


def unlike(first: Departure, second: Departure) -> list[bool]:
    """For each of a pair."""
    return [one.is_far or (first.is_unusual and second.is_unusual) for one in (first, second)]


def _moments(acoustics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return acoustics.mean(0), np.maximum(acoustics.std(0), LEAST_DEVIATIONS)


def _distances(acoustics: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Each number is weighed alone: a full covariance discounts just the way in which noise moves them all."""
    standard = (acoustics - mean) / deviation
    return np.stack([_root_mean_square(standard[:, part]) for part in ASPECTS.values()], axis=1)


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt((values**2).mean(-1))
