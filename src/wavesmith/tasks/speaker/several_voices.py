"""Whether more than one person speaks in a recording, across its channels or in time.

In time, the speech is cut into pieces, and their vectors are divided in two. Distances are judged on a scale that
is measured in the recording itself, so no threshold belongs to one model.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wavesmith.audio.arrays import at_16_khz
from wavesmith.audio.clips import Clip
from wavesmith.audio.crosstalk import (
    FRAME_SAMPLES,
    LEAST_FRAMES_APART,
    MOST_CHANNELS_EXAMINED,
    own_frames,
)
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.tape import Tape
from wavesmith.inference.lanes import stoppable
from wavesmith.inference.vad import speech_segments
from wavesmith.tasks.speaker.scoring import unit_length
from wavesmith.timed import Annotation

Embed = Callable[[Sequence[np.ndarray]], np.ndarray]
"""From pieces of speech to their unit vectors."""

SPEEDS = (0.85, 1.18)
"""Speech that is played at these two speeds is of two people who share a microphone."""
_PIECE_SECONDS = 1.5
_SHORTEST_PIECE_SECONDS = 1.0
_LEAST_SECONDS = 3.0
"""With less speech, a small model finds two voices in one too often."""
_MOST_PIECES = 48
_PIECES_ALTERED = 4
_LEAST_SHARE = 0.12
"""A voice with less of the speech hardly moves the recording's vector."""
_APART = 0.5
"""Two voices lie at least this much of the way from one voice's own distance to that of strangers."""
_CHANCE = 0.1
"""This much of a voice's own distance is added for a second of speech, and less for more."""
_LEAST_STRANGER_RATIO = 1.7
_NEIGHBOUR_RATIO = 1.1
"""Pieces of one voice lie about this much further apart than those that follow each other."""
_LEAST_PIECES_FOR_NEIGHBOURS = 6
_LEAST_DIMENSIONS = 10
"""Vectors that vary in fewer directions fall into two groups by chance. A barely trained model gives such vectors."""


def speaking_channels(clip: Clip) -> list[int]:
    """The channels of a mix that each carry speech of their own."""
    channels = clip.split()
    if not 1 < len(channels) <= MOST_CHANNELS_EXAMINED:
        return []
    tapes = [Tape.of(at_16_khz(block, clip.rate) for block in stoppable(channel.blocks)) for channel in channels]
    if tapes[0].length < LEAST_FRAMES_APART * FRAME_SAMPLES:
        return []
    speaking = []
    for channel, is_own in enumerate(own_frames(tapes)):
        if is_own.sum() >= LEAST_FRAMES_APART:
            spans = (map(_frame_at, span) for span in speech_segments(stoppable(tapes[channel])))
            if sum(is_own[first:end].sum() for first, end in spans) >= LEAST_FRAMES_APART:
                speaking.append(channel)
    return speaking


class Pieces:
    """A recording's speech in short pieces. Of a long recording, it keeps some that are evenly spread."""

    def __init__(self, rate: int) -> None:
        self.kept: list[np.ndarray] = []
        self._rate = rate
        self._count = 0
        self._step = 1

    def add(self, samples: np.ndarray, speech: Iterable[Annotation]) -> None:
        """A piece ends at a pause where it can, since speakers change there."""
        held = samples[:0]
        for start, end in speech:
            held = np.append(held, samples[round(start * self._rate) : round(end * self._rate)])
            seconds = len(held) / self._rate
            if seconds >= _SHORTEST_PIECE_SECONDS:
                for piece in np.array_split(held, round(seconds / _PIECE_SECONDS)):
                    self._keep(piece)
                held = samples[:0]

    def _keep(self, piece: np.ndarray) -> None:
        if self._count % self._step == 0:
            self.kept.append(piece)
        self._count += 1
        if len(self.kept) > _MOST_PIECES:
            self.kept = self.kept[::2]
            self._step *= 2


class Divisions(NamedTuple):
    """Ways to divide pieces into two groups, with one entry for each. A distance is 1 less the cosine."""

    between: np.ndarray
    """The mean distance from one group to the other."""
    within: np.ndarray
    """That between pieces of one voice."""
    chance: np.ndarray
    """By how much the two may differ for want of speech."""

    @classmethod
    def of(cls, vectors: np.ndarray, seconds: np.ndarray) -> "Divisions":
        """The cuts across the direction in which the vectors vary most."""
        shortness = _PIECE_SECONDS / seconds
        distances = (1 - vectors @ vectors.T) / ((shortness[:, None] + shortness) / 2) ** 0.25
        # With three speakers or more, a group holds several. Pieces that follow each other are still mostly of one.
        most_within = np.inf
        if len(vectors) >= _LEAST_PIECES_FOR_NEIGHBOURS:
            most_within = _NEIGHBOUR_RATIO * np.median(np.diag(distances, 1))
        order = np.argsort(np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)[0][:, 0])
        rows = []
        for cut in range(1, len(order)):
            groups = np.split(order, [cut])
            lengths = np.array([seconds[group].sum() for group in groups])
            if lengths.min() >= _LEAST_SHARE * lengths.sum():
                within = min(_mean_within(distances, groups), most_within)
                rows.append((distances[np.ix_(*groups)].mean(), within, _CHANCE * within * (1 / lengths).sum() ** 0.5))
        return cls(*np.reshape(rows, (-1, 3)).T)

    def part_two_voices(self, stranger: float = 0.0) -> bool:
        """Whether any does. `stranger` is the distance between two people, where it has been measured."""
        far = np.maximum(stranger, np.minimum(_LEAST_STRANGER_RATIO * self.within, 1))
        return bool((self.between - self.within > _APART * (far - self.within).clip(min=0) + self.chance).any())


def has_several_voices(pieces: Sequence[np.ndarray], rate: int, embed: Embed) -> bool:
    """Each test runs the model again, and most recordings need only the first."""
    if sum(map(len, pieces)) < _LEAST_SECONDS * rate:
        return False
    compared = pieces
    if len(pieces) == 2:  # Only their halves can show how far a voice lies from itself.
        compared = [half for piece in pieces for half in np.array_split(piece, 2)]
    divisions = Divisions.of(embed(compared), np.array([len(piece) / rate for piece in compared]))
    if not divisions.part_two_voices():
        return False
    some = [pieces[place] for place in np.linspace(0, len(pieces) - 1, _PIECES_ALTERED).round().astype(int)]
    altered = embed([played_at(*pair) for pair in zip(some, np.resize(SPEEDS, len(some)), strict=True)])
    if not divisions.part_two_voices(1 - altered[::2].mean(0) @ altered[1::2].mean(0)):
        return False
    return _dimensions(compared[:_PIECES_ALTERED], embed) >= _LEAST_DIMENSIONS


def played_at(samples: np.ndarray, speed: float) -> np.ndarray:
    return np.fft.irfft(np.fft.rfft(samples.astype(np.float32)), round(len(samples) / speed))


def _mean_within(distances: np.ndarray, groups: Sequence[np.ndarray]) -> float:
    """Each piece that has companions counts once."""
    several = [group for group in groups if len(group) > 1]
    means = [distances[np.ix_(group, group)][np.triu_indices(len(group), 1)].mean() for group in several]
    return float(np.average(means, weights=list(map(len, several))))


def _dimensions(pieces: Sequence[np.ndarray], embed: Embed) -> float:
    """The directions in which a voice's vectors vary. In n of them, unrelated changes have a squared cosine of 1/n."""
    thirds = embed([third for piece in pieces for third in np.array_split(piece, 3)]).reshape(len(pieces), 3, -1)
    changes = unit_length(np.concatenate(thirds - thirds.mean(1, keepdims=True)))
    owners = np.repeat(np.arange(len(pieces)), 3)
    return float(1 / max(np.square(changes @ changes.T)[owners[:, None] != owners].mean(), 1e-12))


def _frame_at(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / FRAME_SAMPLES)
