"""Speech as a segmentation model finds it: with overlap, and with the places where the voice changes.

The model tells voices apart only within a chunk. Each stretch of one voice is embedded once, however many chunks
hold it, and the chunks' voices then take the speakers of the stretches that they cover.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from wavesmith.apps.diarization.frames import (
    FRAME_SAMPLES,
    Frames,
    even_pieces,
    frames_in,
    frames_of,
    levelled,
    read,
    runs,
)
from wavesmith.apps.diarization.speech import WINDOW_FRAMES
from wavesmith.audio.decode import is_silent
from wavesmith.audio.tape import Tape
from wavesmith.inference.batches import outputs_of
from wavesmith.inference.segmentation import SegmentationModel
from wavesmith.windows import Window

_CHUNKS_OVER_A_FRAME = 4
_PROBABLE = 0.5
_PROBABLE_OVERLAP = 0.5
_SHORTEST_PIECE_FRAMES = 10
_SURELY_ONE_VOICE = 0.6
_SHORT_FRAMES = 100
_JOINED_FRAMES = 250
_LEAST_CLEAN_FRAMES = 10
_LEAST_VOTE = 0.02
_WINDOW_VOTE = 2.0
"""A whole window's own speaker weighs about as much as all the chunks over it."""
_LEAST_STRANGER_FRAMES = 50


class Chunk(NamedTuple):
    first: int
    voices: np.ndarray
    """(frames, voices): the probability that each speaks."""

    @property
    def end(self) -> int:
        return self.first + len(self.voices)


def segment(tape: Tape, model: SegmentationModel) -> tuple[list[Chunk], np.ndarray]:
    """Overlapping chunks, and for each frame the probabilities of at least one voice and of at least two."""
    size = model._chunk_samples // FRAME_SAMPLES
    last = max(0, frames_of(tape) - size)
    starts = np.linspace(0, last, -(-last * _CHUNKS_OVER_A_FRAME // size) + 1).round().astype(int).tolist()
    chunks = []
    at_least = np.zeros((frames_of(tape), 2), np.float32)
    weights = np.full((frames_of(tape), 1), 1e-9, np.float32)
    pieces = ((first, read(tape, [(first, first + size)])) for first in starts)
    windows = (
        (first, Window(0, np.pad(levelled(samples), (0, size * FRAME_SAMPLES - len(samples)))))
        for first, samples in pieces
        if not is_silent(samples)
    )
    for first, _, output in outputs_of(model._runtime, windows):
        voices, counts = model._activity(output, size, FRAME_SAMPLES)
        chunk = Chunk(first, voices[: frames_of(tape)].astype(np.float16))
        taper = _taper(len(chunk.voices))[:, None]
        at_least[first : chunk.end] += taper * counts[: frames_of(tape)]
        weights[first : chunk.end] += taper
        chunks.append(chunk)
    return chunks, at_least / weights


class SegmentedSpeech:
    pause_frames = 20  # the model has learnt to pass over pauses

    def __init__(self, chunks: list[Chunk], at_least: np.ndarray, is_own: np.ndarray | None) -> None:
        self._chunks = chunks
        self._counts = (at_least > (_PROBABLE, _PROBABLE_OVERLAP)).sum(1, dtype=np.int8)
        if is_own is not None:
            self._counts *= is_own
        pieces = self._pieces()
        agreements = self._agreements(pieces)
        members = _gathered(pieces, agreements)
        self.windows = [[pieces[piece] for piece in own] for own in members]
        window_of = {piece: window for window, own in enumerate(members) for piece in own}
        between = defaultdict(list)
        for (first, second), agreement in agreements.items():
            if window_of[first] != window_of[second]:
                between[min(window_of[first], window_of[second]), max(window_of[first], window_of[second])].append(
                    agreement
                )
        self.links = [(first, second, sum(found) / len(found)) for (first, second), found in between.items()]

    def speaking(self, labels: np.ndarray, likeness: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        frames = len(self._counts)
        clean = np.full(frames, -1)
        own_votes = np.zeros(frames, np.float32)
        for window, label in zip(self.windows, labels, strict=True):
            for first, end in window:
                clean[first:end] = label
                own_votes[first:end] = _WINDOW_VOTE * frames_in(window) / WINDOW_FRAMES
        voices_of = defaultdict(list)
        for chunk in self._chunks:
            for voice, label in _speakers_of(chunk, clean[chunk.first : chunk.end]):
                voices_of[label].append((chunk, voice))
        leaders = np.full((2, frames), -1)
        leads = np.zeros((2, frames), np.float32)
        for label in np.unique(labels).tolist():
            # Where no chunk knows who speaks, it is whoever did so nearest in time.
            votes = _LEAST_VOTE * _nearness(clean == label) + own_votes * (clean == label)
            for chunk, voice in voices_of[label]:
                speaks = chunk.voices[:, voice]
                votes[chunk.first : chunk.end] += _taper(len(speaks)) * speaks
            is_first = votes > leads[0]
            is_second = votes > leads[1]
            for table, value in ((leaders, label), (leads, votes)):
                table[1] = np.where(is_first, table[0], np.where(is_second, value, table[1]))
                table[0] = np.where(is_first, value, table[0])
        is_wanted = self._counts > np.arange(2)[:, None]
        for label in np.unique(labels).tolist():
            yield label, (is_wanted & (leaders == label)).any(0)
        unknown = (is_wanted & (leaders < 0)).any(0)
        if unknown.sum() >= _LEAST_STRANGER_FRAMES:
            yield -1, unknown

    def _pieces(self) -> list[Frames]:
        """The stretches of one voice. A change is looked for in the chunk whose middle is nearest."""
        is_change = np.zeros(len(self._counts), bool)
        middles = [(before.end + after.first) // 2 for before, after in pairwise(self._chunks)]
        for chunk, (first, end) in zip(self._chunks, pairwise([0, *middles, len(is_change)]), strict=False):
            changes = chunk.first + 1 + np.flatnonzero(np.diff(chunk.voices.argmax(1)))
            is_change[changes[(changes >= first) & (changes < end)]] = True
        pieces = []
        for first, end in runs(self._counts == 1):
            for span in pairwise([first, *(first + np.flatnonzero(is_change[first:end])).tolist(), end]):
                if span[1] - span[0] >= _SHORTEST_PIECE_FRAMES:
                    pieces += even_pieces(span, WINDOW_FRAMES)
        return pieces

    def _agreements(self, pieces: list[Frames]) -> dict[tuple[int, int], float]:
        """For pieces that share chunks: from -1, if all give them different voices, to 1."""
        middles = np.array([(first + end) // 2 for first, end in pieces])
        found = defaultdict(list)
        for chunk in self._chunks:
            shares = {}
            for piece in range(*np.searchsorted(middles, (chunk.first, chunk.end))):
                first, end = pieces[piece]
                total = chunk.voices[max(0, first - chunk.first) : end - chunk.first].sum(0, dtype=np.float32)
                shares[piece] = total / (total.sum() + 1e-9)
            for first, second in combinations(shares, 2):
                found[first, second].append(2 * float(shares[first] @ shares[second]) - 1)
        return {pair: sum(values) / len(values) for pair, values in found.items()}


def _gathered(pieces: list[Frames], agreements: dict[tuple[int, int], float]) -> list[list[int]]:
    """The pieces of each window. A short piece embeds badly, so it joins another of the same voice."""
    earlier = defaultdict(list)
    for (first, second), agreement in sorted(agreements.items()):
        if agreement > _SURELY_ONE_VOICE:
            earlier[second].append(first)
    windows: list[list[int]] = []
    window_of: list[list[int]] = []
    for piece, (first, end) in enumerate(pieces):
        held = {other: frames_in([pieces[member] for member in window_of[other]]) for other in reversed(earlier[piece])}
        fitting = [
            other
            for other, frames in held.items()
            if min(frames, end - first) < _SHORT_FRAMES and frames + end - first <= _JOINED_FRAMES
        ]
        if not fitting:
            windows.append([])
        window_of.append(window_of[fitting[0]] if fitting else windows[-1])
        window_of[piece].append(piece)
    return windows


def _speakers_of(chunk: Chunk, clean: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of a chunk's voice and the speaker who has most of its frames. `clean` is -1 outside the windows."""
    from scipy.optimize import linear_sum_assignment

    present = np.unique(clean[clean >= 0])
    shared = chunk.voices.T.astype(np.float32) @ (clean[:, None] == present)
    pairs = zip(*linear_sum_assignment(shared, maximize=True), strict=True)
    return [
        (int(voice), int(present[column])) for voice, column in pairs if shared[voice, column] >= _LEAST_CLEAN_FRAMES
    ]


def _nearness(flags: np.ndarray) -> np.ndarray:
    """1 where a flag is set, and falling with the distance from one."""
    places = np.arange(len(flags), dtype=np.float32)
    since = places - np.maximum.accumulate(np.where(flags, places, -np.inf))
    until = np.minimum.accumulate(np.where(flags, places, np.inf)[::-1])[::-1] - places
    return 1 / (1 + np.minimum(since, until) / WINDOW_FRAMES)


def _taper(frames: int) -> np.ndarray:
    """The model is surest in the middle of a chunk."""
    return np.hamming(frames).astype(np.float32)
