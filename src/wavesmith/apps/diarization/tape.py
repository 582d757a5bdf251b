"""Decoded audio that can be read at any place, without being held in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from wavesmith.apps.diarization.frames import FRAME_SAMPLES, Frames
from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.errors import WavesmithError

_MOST_BYTES_IN_MEMORY = 32 << 20
_SAMPLE_BYTES = np.dtype(SAMPLE_TYPE).itemsize
_BLOCK_SAMPLES = 1000 * FRAME_SAMPLES
_TARGET_RMS = 0.05
_LEAST_RMS = 1e-6


@dataclass(frozen=True)
class Tape:
    file: IO[bytes]
    first: int
    length: int
    """In samples, as `first` is."""

    @property
    def frames(self) -> int:
        return self.length // FRAME_SAMPLES

    def part(self, samples: slice) -> "Tape":
        return replace(self, first=self.first + samples.start, length=samples.stop - samples.start)

    def read(self, spans: Iterable[Frames]) -> np.ndarray:
        """The spans, one after another."""
        return np.concatenate([self._samples(first * FRAME_SAMPLES, end * FRAME_SAMPLES) for first, end in spans])

    def __iter__(self) -> Iterator[np.ndarray]:
        for first in range(0, self.length, _BLOCK_SAMPLES):
            yield self._samples(first, first + _BLOCK_SAMPLES)

    def _samples(self, first: int, end: int) -> np.ndarray:
        self.file.seek((self.first + first) * _SAMPLE_BYTES)
        return np.frombuffer(self.file.read((min(end, self.length) - first) * _SAMPLE_BYTES), SAMPLE_TYPE)


@contextmanager
def taped(blocks: Iterable[np.ndarray]) -> Iterator[Tape]:
    """A long recording goes into a file that has no name, and so vanishes however the process ends."""
    with tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as file:
        try:
            for block in blocks:
                file.write(block.astype(SAMPLE_TYPE, copy=False).tobytes())
        except OSError as error:
            raise WavesmithError(f"{tempfile.gettempdir()}: cannot be written: {error.strerror}.") from error
        yield Tape(file, 0, file.tell() // _SAMPLE_BYTES)


def levelled(samples: np.ndarray) -> np.ndarray:
    """At one loudness, so that no model's floor swallows quiet speech."""
    centred = samples - samples.mean(dtype=np.float32).reshape(1)
    return centred * np.float32(_TARGET_RMS / max(centred.std(), _LEAST_RMS))
