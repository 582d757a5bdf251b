"""Raising a threshold for a recording that scores higher with everyone than the enrolled clips do.

A long recording does so, since its vector has less noise. So may one from another microphone or room. This is test
normalisation (T-norm), with the gallery's own people as the cohort, and it never lowers a threshold.
"""

from dataclasses import dataclass

import numpy as np

from wavesmith.apps.gallery.voices import Voices

_LEAST_PEOPLE = 5
_MOST_PEOPLE = 300
_MOST_CLIPS = 1000


@dataclass(frozen=True)
class Cohort:
    centres: np.ndarray
    mean: float
    spread: float
    """The usual mean and deviation of an enrolled clip's scores with other people."""

    @classmethod
    def of(cls, voices: Voices) -> "Cohort | None":
        if len(voices.names) < _LEAST_PEOPLE:
            return None
        centres = voices.centres[:: len(voices.names) // _MOST_PEOPLE + 1]
        scores = _without_nearest(voices.vectors[:: len(voices) // _MOST_CLIPS + 1] @ centres.T)
        return cls(centres, float(scores.mean()), max(float(scores.std(1).mean()), 1e-6))

    def thresholds(self, threshold: float, vectors: np.ndarray) -> np.ndarray:
        """One for each vector. The spread of a few scores is a rough measure, so only its root counts."""
        scores = _without_nearest(vectors @ self.centres.T)
        widening = np.sqrt(scores.std(1) / self.spread).clip(min=1)
        return np.maximum(threshold, scores.mean(1) + (threshold - self.mean) * widening).clip(max=1)


def _without_nearest(scores: np.ndarray) -> np.ndarray:
    """The nearest person may be the speaker."""
    return np.sort(scores)[:, :-1]
