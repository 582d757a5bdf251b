"""What a first pass over a track gives to the clustering, and takes back from it."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from wavesmith.apps.diarization.frames import Frames

WINDOW_FRAMES = 200
Link = tuple[int, int, float]
"""Two windows, and what speaks for one voice in both: from -1, against, to 1."""


class Speech(Protocol):
    windows: list[list[Frames]]
    """In order of time. Each is about one voice, perhaps in several pieces, and none overlaps another."""
    links: list[Link]
    pause_frames: int
    """A pause of up to this length does not end a turn."""

    def speaking(self, labels: np.ndarray, likeness: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each speaker, and in which frames they speak. A voice that no window holds is speaker -1.

        `labels` has each window's speaker, and `likeness` is (windows, speakers).
        """
