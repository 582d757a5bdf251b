"""Running a network over recordings of any length: cut into windows, batch across recordings, reduce."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Generic, TypeVar

import numpy as np

from wavesmith.audio.clips import Audio, Clip, open_audio
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, SAMPLE_TYPE, is_silent
from wavesmith.console import warn
from wavesmith.errors import AudioError
from wavesmith.inference.runtime import Runtime
from wavesmith.windows import Window, sliding_windows

T = TypeVar("T")
Outputs = Iterator[tuple[Window, np.ndarray]]
"""A clip's windows in order, each with the network's output, which is empty for one that was skipped."""
_Entry = tuple[Clip, Window | AudioError]

_BATCHES_SORTED_TOGETHER = 16


@dataclass(frozen=True)
class Pipeline(Generic[T]):
    runtime: Runtime
    cut: Callable[[Clip], Iterable[Window]]
    """Gives at least one window, or raises an AudioError."""
    reduce: Callable[[Clip, Outputs], T]
    rate: int = SAMPLE_RATE
    """Of the clips that it takes."""

    def run_one(self, audio: Audio, sample_rate: int) -> T:
        """`sample_rate` is that of bare samples."""
        return self.run([open_audio(audio, sample_rate, self.rate)])[0]

    def attempt(self, clips: Iterable[Clip]) -> Iterator[tuple[Clip, T | AudioError]]:
        """Each clip's result, or what is wrong with it. One clip's fault never ends the others' work."""
        for clip, entries in groupby(self._outputs(clips), lambda entry: entry[0]):
            try:
                result: T | AudioError = self.reduce(clip, _until_error(entries))
            except AudioError as error:
                result = error
            yield clip, result

    def run(self, clips: Iterable[Clip]) -> list[T]:
        results = []
        for clip, result in self.attempt(clips):
            if isinstance(result, AudioError):
                raise result
            warn(*clip.warnings)
            results.append(result)
        return results

    def _outputs(self, clips: Iterable[Clip]) -> Iterator[tuple[Clip, Window | AudioError, np.ndarray]]:
        for pool in _pools(self._windows(clips), _BATCHES_SORTED_TOGETHER * self.runtime.batch_samples):
            pieces = {
                place: window.samples
                for place, (_, window) in enumerate(pool)
                if isinstance(window, Window) and not window.is_skipped
            }
            outputs = _in_batches(self.runtime, pieces)
            for place, (clip, window) in enumerate(pool):
                yield clip, window, outputs.pop(place, np.empty(0))

    def _windows(self, clips: Iterable[Clip]) -> Iterator[_Entry]:
        for clip in clips:
            try:
                for window in self.cut(clip):
                    yield clip, window
            except AudioError as error:
                yield clip, error


def _until_error(entries: Iterable[tuple[Clip, Window | AudioError, np.ndarray]]) -> Outputs:
    for _, window, output in entries:
        if isinstance(window, AudioError):
            raise window
        yield window, output


def _pools(entries: Iterable[_Entry], samples: int) -> Iterator[list[_Entry]]:
    pool = []
    held = 0
    for clip, window in entries:
        pool.append((clip, window))
        held += len(window.samples) if isinstance(window, Window) else 0
        if held >= samples:
            yield pool
            pool = []
            held = 0
    yield pool


def _in_batches(runtime: Runtime, pieces: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """Pieces of like length share a batch."""
    order = sorted(pieces, key=lambda key: -len(pieces[key]))
    outputs: dict[int, np.ndarray] = {}
    while len(outputs) < len(order):
        longest = len(pieces[order[len(outputs)]])
        keys = order[len(outputs) : len(outputs) + max(1, runtime.batch_samples // longest)]
        waveforms = np.zeros((len(keys), longest), SAMPLE_TYPE)
        for row, key in zip(waveforms, keys, strict=True):
            row[: len(pieces[key])] = pieces[key]
        outputs.update(zip(keys, runtime(waveforms, np.array([len(pieces[key]) for key in keys])), strict=True))
    return outputs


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
