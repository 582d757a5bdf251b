"""Running a network over recordings of any length: cut into windows, batch across recordings, reduce."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Generic, TypeVar

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, is_silent
from wavesmith.console import warn
from wavesmith.errors import AudioError
from wavesmith.inference.batches import outputs_of
from wavesmith.inference.runtime import Runtime
from wavesmith.windows import Window, sliding_windows

T = TypeVar("T")
U = TypeVar("U")
Outputs = Iterator[tuple[Window, np.ndarray]]
"""A clip's windows in order, each with the network's output, which is empty for one that was skipped."""
_Key = tuple[Clip, AudioError | None]
_NO_WINDOW = Window(0, np.empty(0), is_skipped=True)


class Method(ABC, Generic[T]):
    """How a model gets from clips to their results."""

    runtime: Runtime
    rate: int
    """Of the clips that it takes."""

    @abstractmethod
    def attempt(self, clips: Iterable[Clip]) -> Iterator[tuple[Clip, T | AudioError]]:
        """Each clip's result, or what is wrong with it, in order. One clip's fault never ends the others' work."""

    def run(self, clips: Iterable[Clip]) -> list[T]:
        results = []
        for clip, result in self.attempt(clips):
            if isinstance(result, AudioError):
                raise result
            warn(*clip.warnings)
            results.append(result)
        return results


@dataclass
class Pipeline(Method[T]):
    runtime: Runtime
    cut: Callable[[Clip], Iterable[Window]]
    """Gives at least one window, or raises an AudioError."""
    reduce: Callable[[Clip, Outputs], T]
    rate: int = SAMPLE_RATE

    def attempt(self, clips: Iterable[Clip]) -> Iterator[tuple[Clip, T | AudioError]]:
        for clip, entries in groupby(outputs_of(self.runtime, self._windows(clips)), lambda entry: entry[0][0]):
            try:
                result: T | AudioError = self.reduce(clip, _until_error(entries))
            except AudioError as error:
                result = error
            yield clip, result

    def follow(self, clip: Clip) -> T:
        """For a clip that is still being recorded, and a `reduce` that yields: each window is run once it is cut."""
        return self.reduce(clip, _until_error(outputs_of(self.runtime, self._windows([clip]), is_live=True)))

    def then(self, finish: Callable[[Clip, T], U]) -> "Pipeline[U]":
        return Pipeline(self.runtime, self.cut, lambda clip, heard: finish(clip, self.reduce(clip, heard)), self.rate)

    def _windows(self, clips: Iterable[Clip]) -> Iterator[tuple[_Key, Window]]:
        for clip in clips:
            try:
                for window in self.cut(clip):
                    yield (clip, None), window
            except AudioError as error:
                yield (clip, error), _NO_WINDOW


def _until_error(entries: Iterable[tuple[_Key, Window, np.ndarray]]) -> Outputs:
    for (_, error), window, output in entries:
        if error:
            raise error
        yield window, output


def sounding_windows(clip: Clip, seconds: float) -> Iterator[Window]:
    """A clip end to end, without its silent windows. The last is from 0.5 to 1.5 times as long."""
    size = round(seconds * clip.rate)
    last = None
    has_sound = False
    for last in sliding_windows(clip.blocks, size, size, least_rest=size // 2):
        if last.start + len(last.samples) >= MIN_SECONDS * clip.rate and not is_silent(last.samples):
            has_sound = True
            yield last
    if has_sound:
        return
    if last is not None and clip.is_accepted:
        yield last
    elif last is None or last.start + len(last.samples) < MIN_SECONDS * clip.rate:
        raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
    else:
        raise AudioError(clip.name, "silent", "is silent")


def mean_output(clip: Clip, outputs: Outputs) -> np.ndarray:
    """Weighted by the windows' lengths."""
    total = np.zeros(())
    samples = 0
    for window, output in outputs:
        total = total + len(window.samples) * output.astype(np.float64)
        samples += len(window.samples)
    return (total / samples).astype(np.float32)


def mean_pipeline(runtime: Runtime, window_seconds: float, rate: int) -> Pipeline[np.ndarray]:
    return Pipeline(runtime, partial(sounding_windows, seconds=window_seconds), mean_output, rate)
