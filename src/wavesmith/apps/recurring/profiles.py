"""A speaker's vector in one recording."""

from dataclasses import dataclass

import numpy as np

from wavesmith.tasks.speaker.scoring import unit_length


def profile_of(vectors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean of a speaker's windows, and their number in whole windows. With none, it is all zeros."""
    total = float(weights.sum())
    return weights @ vectors / max(total, 1e-9), round(total, 3)


@dataclass(frozen=True)
class Profiles:
    """A row for each speaker in each recording."""

    vectors: np.ndarray
    """The mean of the unit vectors of their windows. Its length says how well those agree."""
    windows: np.ndarray
    """How much speech that is of, in whole windows."""
    strangers: np.ndarray
    """The usual cosine of two different voices, as diarization measured it in that recording."""
    recordings: np.ndarray

    def of_rows(self, rows: np.ndarray) -> "Profiles":
        return Profiles(self.vectors[rows], self.windows[rows], self.strangers[rows], self.recordings[rows])

    def centre(self, rows: np.ndarray) -> np.ndarray:
        """A unit vector. One long recording does not outweigh all the others."""
        return unit_length(np.sqrt(self.windows[rows]).astype(np.float32) @ self.vectors[rows])
