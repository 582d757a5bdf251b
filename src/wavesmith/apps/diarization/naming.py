"""What a gallery adds to diarization: names, and telling apart people whom the clustering has joined."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from wavesmith.apps.diarization.clustering import Windows
from wavesmith.apps.diarization.frames import FRAMES_A_SECOND, Frames, frames_in
from wavesmith.notices import Notice
from wavesmith.tasks.speaker.scoring import unit_length

_PASSAGE_PAUSE_FRAMES = 30
_PASSAGE_FRAMES = 300
_LEAST_SECONDS = 2.0
"""Less speech than this is not made a speaker of its own."""
_SHORTFALL = 0.2
"""A second of a person's speech may score this much of the way from the threshold to a stranger's cosine."""


class Namer(Protocol):
    @property
    def identity(self) -> str:
        """Changes whenever a name might."""

    @property
    def notices(self) -> Sequence[Notice]: ...

    def name(self, samples: np.ndarray) -> tuple[str | None, float]:
        """A voice's name, if it has one, and its score."""

    def nearest(self, vectors: np.ndarray) -> list[str]:
        """Each vector's nearest person, however far."""

    def thresholds(self, vectors: np.ndarray, seconds: Sequence[float]) -> np.ndarray: ...

    def scores(self, vectors: np.ndarray, name: str) -> np.ndarray: ...


def divided_by_name(
    namer: Namer, windows: Windows, spans: Sequence[list[Frames]], labels: np.ndarray, most: int | None
) -> np.ndarray:
    """The labels, after dividing each speaker in whose passages the gallery hears several people, or a stranger too."""
    passage_of = _passages(spans, labels)
    seconds = np.bincount(passage_of, list(map(frames_in, spans))) / FRAMES_A_SECOND
    sums = np.zeros((len(seconds), windows.vectors.shape[1]), np.float32)
    np.add.at(sums, passage_of, windows.vectors * windows.weights[:, None])
    vectors = unit_length(sums)
    speakers = np.zeros(len(seconds), int)
    speakers[passage_of] = labels
    for speaker in range(labels.max() + 1):
        own = np.flatnonzero(speakers == speaker)
        parts = _parts(namer, vectors[own], seconds[own], windows.stranger)
        if speakers.max() + parts.max() < (most or np.inf):
            speakers[own] = np.where(parts == 0, speaker, speakers.max() + parts)
    return speakers[passage_of]


def _passages(spans: Sequence[list[Frames]], labels: np.ndarray) -> np.ndarray:
    """Each window's passage: a few seconds of one speaker, with no pause. One window is too short to name."""
    passage_of = np.zeros(len(labels), int)
    held = 0
    for row in range(1, len(labels)):
        held += frames_in(spans[row - 1])
        is_pause = spans[row][0][0] - spans[row - 1][-1][1] > _PASSAGE_PAUSE_FRAMES
        passage_of[row] = passage_of[row - 1]
        if is_pause or held >= _PASSAGE_FRAMES or labels[row] != labels[row - 1]:
            passage_of[row] += 1
            held = 0
    return passage_of


def _parts(namer: Namer, vectors: np.ndarray, seconds: np.ndarray, stranger: float) -> np.ndarray:
    """One speaker's passages, numbered from 0 by the person who speaks them."""
    nearest = np.array(namer.nearest(vectors))
    heard = [
        name for name in np.unique(nearest).tolist() if _is_heard(namer, name, vectors, seconds * (nearest == name))
    ]
    if not heard:
        return np.zeros(len(vectors), int)
    scores = np.array([namer.scores(vectors, name) for name in heard])
    parts = scores.argmax(0)
    thresholds = namer.thresholds(vectors, seconds.tolist())
    is_other = scores.max(0) < thresholds - _SHORTFALL * (thresholds - stranger) / np.sqrt(seconds)
    if seconds[is_other].sum() >= _LEAST_SECONDS:
        parts[is_other] = len(heard)
    return np.unique(parts, return_inverse=True)[1]


def _is_heard(namer: Namer, name: str, vectors: np.ndarray, seconds: np.ndarray) -> bool:
    """Whether the passages that are most like this person, some or all, together earn the name."""
    order = np.argsort(-namer.scores(vectors, name))
    order = order[seconds[order] > 0]
    pooled = unit_length(np.cumsum(vectors[order] * seconds[order, None], 0))
    totals = seconds[order].cumsum()
    is_named = namer.scores(pooled, name) >= namer.thresholds(pooled, totals.tolist())
    return bool((is_named & (totals >= _LEAST_SECONDS)).any())
