"""Running a network and its decoder over a stream of scaled reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from wavesmith.inference.runtime import Runtime
from wavesmith.nanopore.chunking import Chunking, run_chunked
from wavesmith.tasks.basecaller.decoding import Decoder

T = TypeVar("T")

# A basecaller's outputs are far larger than its inputs.
_BATCH_SHARE = 0.05


@dataclass(frozen=True)
class ChunkRuntime:
    """A runtime, with how chunks are batched for it and where they are decoded."""

    runtime: Runtime

    @property
    def batch_samples(self) -> int:
        return self.runtime.batch_samples

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self.runtime(waveforms, lengths)

    def batch_chunks(self, chunk_samples: int) -> int:
        return max(1, round(_BATCH_SHARE * self.batch_samples / chunk_samples))

    def frames(self, chunks: np.ndarray, decoder: Decoder) -> list[np.ndarray]:
        return decoder.frames(self(chunks, np.full(len(chunks), chunks.shape[1])))


@dataclass(frozen=True)
class Scorer:
    runtime: Runtime
    decoder: Decoder
    chunking: Chunking

    def frames(self, signals: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        """Each signal's frames for `Decoder.bases`, in the order given."""
        runner = self.runtime if isinstance(self.runtime, ChunkRuntime) else ChunkRuntime(self.runtime)
        batch = runner.batch_chunks(self.chunking.size)
        return run_chunked(signals, self.chunking, batch, lambda chunks: runner.frames(chunks, self.decoder))
