"""Frame features of recordings of any length, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE
from wavesmith.errors import AudioError
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.windows import Window, sliding_windows

_WINDOW_SECONDS = 20
_CONTEXT_SECONDS = 2


T = TypeVar("T")


@dataclass(frozen=True)
class FrameReader:
    """A long recording is read in windows, each with context on both sides whose frames are dropped."""

    runtime: Runtime
    hop: int

    def pipeline(self, reduce: Callable[[Clip, Iterator[np.ndarray]], T]) -> Pipeline[T]:
        """`reduce` gets a clip's frames, a block at a time."""
        return Pipeline(self.runtime, self._cut, lambda clip, outputs: reduce(clip, self._kept_frames(outputs)))

    def statistics(self, clips: Iterable[Clip]) -> np.ndarray:
        """Each clip's mean and deviation over time, (clips, 2 * size)."""
        return np.array(self.pipeline(_mean_and_deviation).run(clips), np.float32)

    def _frames_in(self, seconds: int) -> int:
        return seconds * SAMPLE_RATE // self.hop

    def _cut(self, clip: Clip) -> Iterator[Window]:
        step = self._frames_in(_WINDOW_SECONDS) * self.hop
        context = self._frames_in(_CONTEXT_SECONDS) * self.hop
        length = 0
        for window in sliding_windows(clip.blocks, step + 2 * context, step, start=-context, least_rest=1):
            length = window.start + len(window.samples)
            if length >= MIN_SECONDS * SAMPLE_RATE:
                yield window
        if length < MIN_SECONDS * SAMPLE_RATE:
            raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")

    def _kept_frames(self, outputs: Outputs) -> Iterator[np.ndarray]:
        for window, frames in outputs:
            first = self._frames_in(_CONTEXT_SECONDS) if window.start else 0
            end = (
                max(1, len(window.samples) // self.hop)
                if window.is_remainder
                else first + self._frames_in(_WINDOW_SECONDS)
            )
            yield frames[first:end]


def _mean_and_deviation(clip: Clip, blocks: Iterator[np.ndarray]) -> np.ndarray:
    sums = [(len(frames), frames.sum(0, float), np.square(frames).sum(0, float)) for frames in blocks]
    count, total, squares = (np.sum(column, 0) for column in zip(*sums, strict=True))
    mean = total / count
    return np.concatenate([mean, np.sqrt((squares / count - mean**2).clip(min=0))])
