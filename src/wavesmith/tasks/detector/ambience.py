"""Whether a recording as a whole sounds like the training recordings, by the shape of its spectrum."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wavesmith.tasks.detector.data import EventCorpus
from wavesmith.tasks.detector.mixing import frame_powers

_FRAME_SAMPLES = 512
_EDGES = np.array([1, 3, 5, 8, 12, 17, 23, 31, 41, 54, 70, 90, 114, 142, 174, 210])
_TRAINING_WINDOWS = 300
_RANGE = 1e-6
_LEAST_DEVIATION_DB = 3
_USUAL_QUANTILE = 0.98
_SLACK = 1.15


class Ambience(NamedTuple):
    """It needs no network, which learns to ignore whatever is no event."""

    mean: list[float]
    whitening: list[list[float]]
    limit: float

    @classmethod
    def of(cls, data: EventCorpus, window_seconds: float) -> "Ambience | None":
        """Tight clips do not show what the recordings around them were like."""
        corpus = data.corpus
        rows = np.array([row for row, recording in enumerate(corpus.recordings) if recording.id not in data.tight])
        if not len(rows):
            return None
        length = round(window_seconds * corpus.rate)
        random = np.random.default_rng(0)
        chosen = rows[np.linspace(0, len(rows) - 1, _TRAINING_WINDOWS).round().astype(int)]
        shapes = np.array([spectral_shape(corpus.random_crops(row, length, random)[0]) for row in chosen[:, None]])
        covariance = np.cov(shapes.T) + _LEAST_DEVIATION_DB**2 * np.eye(len(_EDGES))
        whitening = np.linalg.cholesky(np.linalg.inv(covariance))
        fitted = cls(shapes.mean(0).round(2).tolist(), whitening.round(4).tolist(), 0)
        usual = float(np.quantile(fitted._distances(shapes), _USUAL_QUANTILE))
        return fitted._replace(limit=_SLACK * max(usual, len(_EDGES) ** 0.5))

    def is_unlike(self, shapes: Sequence[np.ndarray]) -> bool:
        """From those of a recording's windows."""
        return bool(np.median(self._distances(shapes)) > self.limit)

    def _distances(self, shapes: Any) -> np.ndarray:
        return np.linalg.norm((np.array(shapes) - self.mean) @ np.array(self.whitening), axis=1)


def spectral_shape(samples: np.ndarray) -> np.ndarray:
    """Each band's decibels above their mean, so that loudness has no say."""
    power = np.add.reduceat(frame_powers(samples, _FRAME_SAMPLES).mean(0), _EDGES)
    decibels = 10 * np.log10(power + _RANGE * power.max() + 1e-20)
    return decibels - decibels.mean()
