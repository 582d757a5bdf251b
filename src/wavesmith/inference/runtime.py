"""Running a network over recordings of any length, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, SAMPLE_TYPE, AudioFile, from_array, is_silent
from wavesmith.errors import AudioError

Audio = str | Path | np.ndarray

_BATCHES_SORTED_TOGETHER = 16


class Runtime(Protocol):
    @property
    def batch_samples(self) -> int:
        """The most samples, padding included, worth running at once."""

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Padded (batch, samples) to (batch, outputs)."""


class Exercise(NamedTuple):
    """A bounded piece of a task's real work, by which two runtimes are compared."""

    metric: str
    higher_is_better: bool
    run: Callable[[Runtime], float | None]
    """Returns the metric, or None where the data has no labels for it."""


class Clip(NamedTuple):
    name: str
    blocks: Iterable[np.ndarray]


def as_clip(audio: Audio, sample_rate: int = SAMPLE_RATE) -> Clip:
    if isinstance(audio, np.ndarray):
        return Clip("the array", [from_array(audio, sample_rate)])
    return Clip(str(audio), AudioFile(Path(audio)))


def windows(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Cut a stream into pieces of `size`. The last takes the remainder, so it is from 0.5 to 1.5 of that."""
    pending = np.empty(0, SAMPLE_TYPE)
    for block in blocks:
        pending = np.concatenate([pending, block]) if len(pending) else block
        while len(pending) >= size + size // 2:
            yield pending[:size]
            pending = pending[size:]
    if len(pending):
        yield pending


def sliding_windows(blocks: Iterable[np.ndarray], size: int, hop: int) -> Iterator[tuple[int, np.ndarray]]:
    """(first sample, samples) for windows `hop` apart. If they leave a tail, one more ends where the stream does."""
    pending, dropped, start = np.empty(0, SAMPLE_TYPE), 0, 0
    for block in blocks:
        pending = np.concatenate([pending, block]) if len(pending) else block
        while start + size <= dropped + len(pending):
            yield start, pending[start - dropped :][:size]
            start += hop
        spare = max(0, len(pending) - size)
        pending, dropped = pending[spare:], dropped + spare
    if len(pending) and (start == 0 or dropped > start - hop):
        yield dropped, pending


def sounding_windows(clip: Clip, size: int) -> Iterator[np.ndarray]:
    """A clip's windows without the silent ones. A clip that has none is an error."""
    found, length = False, 0
    for window in windows(clip.blocks, size):
        length += len(window)
        if length >= MIN_SECONDS * SAMPLE_RATE and not is_silent(window):
            found = True
            yield window
    if length < MIN_SECONDS * SAMPLE_RATE:
        raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
    if not found:
        raise AudioError(clip.name, "silent", "is silent")


def mean_outputs(runtime: Runtime, clips: Iterable[Clip], window: int) -> np.ndarray:
    """(clips, outputs): each clip's mean over its windows, weighted by their length."""
    pieces = ((index, piece) for index, clip in enumerate(clips) for piece in sounding_windows(clip, window))
    sums: dict[int, np.ndarray] = {}
    samples: dict[int, int] = {}
    for index, length, output in run_pieces(runtime, pieces):
        sums[index] = sums.get(index, 0.0) + length * output.astype(np.float64)
        samples[index] = samples.get(index, 0) + length
    return np.array([sums[index] / samples[index] for index in range(len(sums))], dtype=np.float32)


def run_pieces(runtime: Runtime, pieces: Iterable[tuple[int, np.ndarray]]) -> Iterator[tuple[int, int, np.ndarray]]:
    """(key, samples) to (key, length, output), in any order. Pieces of like length share a batch."""
    for pool in _pools(pieces, _BATCHES_SORTED_TOGETHER * runtime.batch_samples):
        pool.sort(key=lambda piece: -len(piece[1]))
        start = 0
        while start < len(pool):
            longest = len(pool[start][1])
            batch = pool[start : start + max(1, runtime.batch_samples // longest)]
            waveforms = np.zeros((len(batch), longest), SAMPLE_TYPE)
            for row, (_, piece) in zip(waveforms, batch, strict=True):
                row[: len(piece)] = piece
            outputs = runtime(waveforms, np.array([len(piece) for _, piece in batch]))
            yield from ((key, len(piece), output) for (key, piece), output in zip(batch, outputs, strict=True))
            start += len(batch)


def _pools(pieces: Iterable[tuple[int, np.ndarray]], samples: int) -> Iterator[list[tuple[int, np.ndarray]]]:
    pool, held = [], 0
    for piece in pieces:
        pool.append(piece)
        held += len(piece[1])
        if held >= samples:
            yield pool
            pool, held = [], 0
    yield pool
