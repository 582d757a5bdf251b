"""Frame features of recordings of any length, in bounded memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS
from wavesmith.errors import AudioError
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card
from wavesmith.windows import Window, sliding_windows

_WINDOW_SECONDS = 20
_CONTEXT_SECONDS = 2


T = TypeVar("T")


@dataclass(frozen=True)
class FrameReader:
    """A long recording is read in windows, each with context on both sides whose frames are dropped."""

    runtime: Runtime
    hop: int
    rate: int
    patch_frames: int = 0
    """How many frames ahead the encoder must see, to give a frame at all."""

    @classmethod
    def of(cls, card: Card, runtime: Runtime) -> "FrameReader":
        encoder = card.settings.get("encoder", {})
        patch_frames = math.ceil(encoder["patch"] / encoder["stride"]) if encoder.get("kind") == "onnx" else 0
        return cls(runtime, card.preprocessing["samples_a_frame"], card.sample_rate, patch_frames)

    def pipeline(self, reduce: Callable[[Clip, Iterator[np.ndarray]], T]) -> Pipeline[T]:
        """`reduce` gets a clip's frames, a block at a time."""
        return Pipeline(
            self.runtime, self._cut, lambda clip, outputs: reduce(clip, self._kept_frames(outputs)), self.rate
        )

    def statistics(self, clips: Iterable[Clip]) -> np.ndarray:
        """Each clip's mean and deviation over time, (clips, 2 * size)."""
        return np.array(self.pipeline(_mean_and_deviation).run(clips), np.float32)

    @property
    def _window_frames(self) -> int:
        return max(_WINDOW_SECONDS * self.rate // self.hop, 2 * self._context_frames)

    @property
    def _context_frames(self) -> int:
        return max(_CONTEXT_SECONDS * self.rate // self.hop, self.patch_frames)

    def _cut(self, clip: Clip) -> Iterator[Window]:
        step = self._window_frames * self.hop
        context = self._context_frames * self.hop
        length = 0
        for window in sliding_windows(clip.blocks, step + 2 * context, step, start=-context, least_rest=1):
            length = window.start + len(window.samples)
            if length >= MIN_SECONDS * self.rate:
                yield window
        if length < MIN_SECONDS * self.rate:
            raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")

    def _kept_frames(self, outputs: Outputs) -> Iterator[np.ndarray]:
        for window, frames in outputs:
            first = self._context_frames if window.start else 0
            end = max(1, len(window.samples) // self.hop) if window.is_remainder else first + self._window_frames
            yield frames[first:end]


def _mean_and_deviation(clip: Clip, blocks: Iterator[np.ndarray]) -> np.ndarray:
    sums = [(len(frames), frames.sum(0, float), np.square(frames).sum(0, float)) for frames in blocks]
    count, total, squares = (np.sum(column, 0) for column in zip(*sums, strict=True))
    mean = total / count
    return np.concatenate([mean, np.sqrt((squares / count - mean**2).clip(min=0))])
