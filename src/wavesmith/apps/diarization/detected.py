"""Speech as the voice detector finds it: one speaker at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from wavesmith.apps.diarization.frames import FRAMES_A_SECOND, Frames, bridged, frames_in, frames_of, runs
from wavesmith.apps.diarization.speech import WINDOW_FRAMES
from wavesmith.audio.crosstalk import frame_levels
from wavesmith.audio.tape import Tape
from wavesmith.inference.vad import conversation_probabilities, probable_segments

_PROBABLE = 0.3
_LEAD_FRAMES = 4
"""The detector is this late to hear a start."""
_PAUSE_FRAMES = 10
_SHORTEST_FRAMES = 15
_SHORT_FRAMES = 70
"""A shorter window embeds badly."""
_JOINED_PAUSE_FRAMES = 35
_LEVEL_FRAMES = 5
_NEIGHBOUR_LINK = 0.5
_PURE_SHARE = 0.15
"""A window that is this little like the other voice holds none of it."""


def detect(tape: Tape) -> tuple[np.ndarray, np.ndarray]:
    """The detector's probabilities, and the level of each frame."""
    if frames_of(tape) < _SHORTEST_FRAMES:
        return np.empty(0), np.zeros(frames_of(tape))
    return conversation_probabilities(tape), frame_levels([tape], _LEVEL_FRAMES)[0]


class DetectedSpeech:
    pause_frames = 50

    def __init__(self, probabilities: np.ndarray, levels: np.ndarray, is_own: np.ndarray | None) -> None:
        self._frames = len(levels)
        is_speech = np.zeros(len(levels), bool)
        for start, end in probable_segments(probabilities, _PROBABLE):
            is_speech[max(0, round(start * FRAMES_A_SECOND) - _LEAD_FRAMES) : round(end * FRAMES_A_SECOND)] = True
        if is_own is not None:
            is_speech &= is_own
        stretches = [
            (first, end) for first, end in runs(bridged(is_speech, _PAUSE_FRAMES)) if end - first >= _SHORTEST_FRAMES
        ]
        self.windows = _windows(stretches, levels)
        self.links = [
            (index, index + 1, _NEIGHBOUR_LINK)
            for index, (before, after) in enumerate(pairwise(self.windows))
            if before[-1][1] == after[0][0]
        ]

    def speaking(self, labels: np.ndarray, likeness: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        speakers = np.full(self._frames, -1)
        for window, label in zip(self.windows, labels, strict=True):
            for first, end in window:
                speakers[first:end] = label
        leanings = _usual_leanings(labels, likeness)
        for before, after, _ in self.links:
            if labels[before] != labels[after]:
                self._move_change(speakers, before, labels, likeness, leanings)
        for label in np.unique(labels).tolist():
            yield label, speakers == label

    def _move_change(
        self, speakers: np.ndarray, before: int, labels: np.ndarray, likeness: np.ndarray, leanings: np.ndarray
    ) -> None:
        """A window that holds a change lies between the two voices, by as much as it holds of each."""
        pair = [before, before + 1]
        old, new = labels[pair]
        gap = max(leanings[old, new] + leanings[new, old], 1e-9)
        stray = []
        for window, own, other in zip(pair, (old, new), (new, old), strict=True):
            share = (leanings[own, other] - likeness[window, own] + likeness[window, other]) / gap
            ((first, end),) = self.windows[window]
            stray.append((end - first) * min(share, 0.5) if share > _PURE_SHARE else 0)
        edge = self.windows[before][0][1]
        change = edge + round(stray[1] - stray[0])
        speakers[edge:change] = old
        speakers[change:edge] = new


def _windows(stretches: list[Frames], levels: np.ndarray) -> list[list[Frames]]:
    """Speakers change in a pause, or else where it is quiet, so windows end there. Short words share a window."""
    windows = []
    waiting = [stretches] if stretches else []
    while waiting:
        spans = waiting.pop()
        if len(spans) > 1:
            pauses = [after[0] - before[1] for before, after in pairwise(spans)]
            cut = int(np.argmax(pauses)) + 1
            parts = [spans[:cut], spans[cut:]]
            is_short = min(map(frames_in, parts)) < _SHORT_FRAMES and max(pauses) <= _JOINED_PAUSE_FRAMES
            if not is_short or frames_in(spans) > WINDOW_FRAMES:
                waiting += parts
                continue
        elif frames_in(spans) > WINDOW_FRAMES:
            ((first, end),) = spans
            cut = first + _SHORT_FRAMES + int(levels[first + _SHORT_FRAMES : end - _SHORT_FRAMES].argmin())
            waiting += [[(first, cut)], [(cut, end)]]
            continue
        windows.append(spans)
    return sorted(windows)


def _usual_leanings(labels: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """(own, other): how much more a speaker's windows are like their own speaker than like the other."""
    leanings = np.zeros((likeness.shape[1],) * 2)
    for label in np.unique(labels):
        own = likeness[labels == label]
        leanings[label] = np.median(own[:, label, None] - own, axis=0)
    return leanings
