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
class Scorer:
    runtime: Runtime
    decoder: Decoder
    chunking: Chunking

    def frames(self, signals: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        """Each signal's frames for `Decoder.bases`, in the order given."""
        batch = max(1, round(_BATCH_SHARE * self.runtime.batch_samples / self.chunking.size))
        return run_chunked(signals, self.chunking, batch, self._decode)

    def _decode(self, chunks: np.ndarray) -> list[np.ndarray]:
        return self.decoder.frames(self.runtime(chunks, np.full(len(chunks), chunks.shape[1])))
