"""Decoded audio that can be read at any place, without being held in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.spool import Spool

_SAMPLE_BYTES = np.dtype(SAMPLE_TYPE).itemsize
_BLOCK_SAMPLES = 160_000


@dataclass(frozen=True)
class Tape:
    spool: Spool
    first: int
    length: int
    """In samples, as `first` is."""

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray]) -> "Tape":
        spool = Spool(block.astype(SAMPLE_TYPE, copy=False).tobytes() for block in blocks)
        return cls(spool, 0, spool.size // _SAMPLE_BYTES)

    def part(self, samples: slice) -> "Tape":
        return replace(self, first=self.first + samples.start, length=samples.stop - samples.start)

    def samples(self, first: int, end: int) -> np.ndarray:
        count = min(end, self.length) - first
        return np.frombuffer(self.spool.read((self.first + first) * _SAMPLE_BYTES, count * _SAMPLE_BYTES), SAMPLE_TYPE)

    def __iter__(self) -> Iterator[np.ndarray]:
        for first in range(0, self.length, _BLOCK_SAMPLES):
            yield self.samples(first, first + _BLOCK_SAMPLES)
