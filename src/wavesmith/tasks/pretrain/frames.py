"""Frame features of recordings of any length, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, SAMPLE_TYPE
from wavesmith.errors import AudioError
from wavesmith.inference.runtime import Clip, Runtime, run_pieces

_WINDOW_SECONDS, _CONTEXT_SECONDS = 20, 2


@dataclass(frozen=True)
class FrameReader:
    """A long recording is read in windows, each with context on both sides whose frames are dropped."""

    runtime: Runtime
    hop: int

    def blocks(self, clips: Iterable[Clip]) -> Iterator[tuple[int, np.ndarray]]:
        """(the clip's number, some of its frames), in order."""
        kept: list[tuple[int, slice]] = []

        def pieces() -> Iterator[tuple[int, np.ndarray]]:
            for number, clip in enumerate(clips):
                for samples, frames in self._windows(clip):
                    kept.append((number, frames))
                    yield len(kept) - 1, samples

        waiting, turn = {}, 0
        for key, _, frames in run_pieces(self.runtime, pieces()):
            waiting[key] = frames[kept[key][1]]
            while turn in waiting:
                yield kept[turn][0], waiting.pop(turn)
                turn += 1

    def by_clip(self, clips: Iterable[Clip]) -> Iterator[Iterator[np.ndarray]]:
        return ((frames for _, frames in own) for _, own in groupby(self.blocks(clips), lambda block: block[0]))

    def statistics(self, clips: Iterable[Clip]) -> np.ndarray:
        """Each clip's mean and deviation over time, (clips, 2 * size)."""
        rows = []
        for blocks in self.by_clip(clips):
            sums = [(len(frames), frames.sum(0, float), np.square(frames).sum(0, float)) for frames in blocks]
            count, total, squares = (np.sum(column, 0) for column in zip(*sums, strict=True))
            rows.append(np.concatenate([total / count, np.sqrt((squares / count - (total / count) ** 2).clip(min=0))]))
        return np.array(rows, np.float32)

    def _windows(self, clip: Clip) -> Iterator[tuple[np.ndarray, slice]]:
        """Samples, and which of their frames count."""
        window, context = (seconds * SAMPLE_RATE // self.hop for seconds in (_WINDOW_SECONDS, _CONTEXT_SECONDS))
        pending, first = np.empty(0, SAMPLE_TYPE), 0
        for block in clip.blocks:
            pending = np.concatenate([pending, block]) if len(pending) else block
            while len(pending) > (end := (first + window + context) * self.hop):
                yield pending[:end], slice(first, first + window)
                pending, first = pending[end - 2 * context * self.hop :], context
        if len(pending) < MIN_SECONDS * SAMPLE_RATE:
            raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
        yield pending, slice(first, max(1, len(pending) // self.hop))
