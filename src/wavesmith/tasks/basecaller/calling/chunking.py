"""Cutting reads into chunks of one size, batching them across reads, and joining their frames again."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, pairwise
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from wavesmith.inference.lanes import begin
from wavesmith.inference.runtime import Runtime
from wavesmith.tasks.basecaller.decoders.decoder import Decoder
from wavesmith.windows import sliding_windows

_BATCH_SHARE = 0.05
"""Of a runtime's usual batch, since a basecaller's outputs are far larger than its inputs."""
_BATCHES_AHEAD = 16
T = TypeVar("T")


class Chunking(NamedTuple):
    """In samples. The size and half the overlap are whole frames, as each signal's length must be."""

    size: int
    overlap: int
    stride: int

    @classmethod
    def rounded(cls, size: int, overlap: int, stride: int) -> "Chunking":
        return cls(size // stride * stride, overlap // (2 * stride) * 2 * stride, stride)

    def count(self, samples: int) -> int:
        return 1 + math.ceil(max(samples - self.size, 0) / (self.size - self.overlap))

    def cut(self, signal: np.ndarray) -> Iterator[tuple[np.ndarray, slice]]:
        """Each chunk, and the frames of it that count. Chunks end with the read, and a short read is repeated."""
        from_the_end = sliding_windows([signal[::-1]], self.size, self.size - self.overlap, align_end=True)
        starts = sorted(len(signal) - window.start - len(window.samples) for window in from_the_end) or [0]
        joins = [0, *(start + self.overlap // 2 for start in starts[1:]), len(signal)]
        for start, (first, end) in zip(starts, pairwise(joins), strict=True):
            kept = slice((first - start) // self.stride, (end - start) // self.stride)
            yield np.resize(signal[start : start + self.size], self.size), kept


def run_chunked(
    signals: Iterable[tuple[T, np.ndarray]],
    chunking: Chunking,
    batch: int,
    compute: Callable[[np.ndarray], Sequence[np.ndarray] | np.ndarray],
) -> Iterator[tuple[T, np.ndarray]]:
    """`compute` turns (chunks, samples) into each chunk's frames. Only a few batches and their reads are held."""
    chunks = ((number, key, *cut) for number, (key, signal) in enumerate(signals) for cut in chunking.cut(signal))

    def begun() -> Iterator[tuple[list[tuple[int, T, np.ndarray, slice]], Callable[[], Any]]]:
        while group := list(islice(chunks, batch)):
            yield group, begin(partial(compute, np.stack([samples for _, _, samples, _ in group])))

    def computed() -> Iterator[tuple[int, T, np.ndarray]]:
        batches = begun()
        in_hand = deque(islice(batches, _BATCHES_AHEAD))
        while in_hand:
            group, wait = in_hand.popleft()
            in_hand.extend(islice(batches, 1))
            yield from ((number, key, out[kept]) for (number, key, _, kept), out in zip(group, wait(), strict=True))

    for _, parts in groupby(computed(), lambda part: part[0]):
        _, keys, frames = zip(*parts, strict=True)
        yield keys[0], np.concatenate(frames)


@dataclass(frozen=True)
class ChunkRuntime:
    """A runtime, with how chunks are batched for it and where they are decoded."""

    runtime: Runtime
    is_on_gpu: ClassVar[bool] = False

    @property
    def batch_samples(self) -> int:
        return self.runtime.batch_samples

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self.runtime(waveforms, lengths)

    def batch_chunks(self, chunk_samples: int) -> int:
        return max(1, round(_BATCH_SHARE * self.batch_samples / chunk_samples))

    def frames(self, chunks: np.ndarray, decoder: Decoder) -> list[np.ndarray]:
        return decoder.frames(self(chunks, np.full(len(chunks), chunks.shape[1])))
