"""A model of whole clips, run on each window of a long recording as if that were a clip."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from wavesmith.audio.clips import Clip
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.options import SlidingOptions
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.windows import Window, sliding_windows

T = TypeVar("T")


class Stretch(NamedTuple, Generic[T]):
    start: float
    """In seconds of the whole file."""
    end: float
    result: T | None
    """None where the model could not use the window."""


def each_window(pipeline: Pipeline[T], options: SlidingOptions) -> Pipeline[Iterator[Stretch[T]]]:
    seconds = options.get("window")
    if seconds is None:
        raise WavesmithError("A stream has no end to wait for. Give --window, in seconds.")
    hop = options.get("hop") or seconds
    if hop > seconds:
        raise WavesmithError(f"--hop {hop:g}: expected no more than the window, {seconds:g} s.")
    rate = pipeline.rate
    cut = partial(_cut, pipeline, size=round(seconds * rate), hop=max(round(hop * rate), 1))
    return Pipeline(pipeline.runtime, cut, partial(_reduce, pipeline), rate)


def _cut(pipeline: Pipeline[T], clip: Clip, size: int, hop: int) -> Iterator[Window]:
    """For each window, the pieces of it that the network is to see, and then the window itself, as skipped."""
    is_empty = True
    for window in sliding_windows(clip.blocks, size, hop, align_end=True):
        is_empty = False
        part = Clip(clip.name, [window.samples], rate=clip.rate)
        with suppress(AudioError):
            yield from pipeline.cut(part)
        clip.notices.extend(notice for notice in part.notices if notice not in clip.notices)
        yield window._replace(is_skipped=True)
    if is_empty:
        raise AudioError(clip.name, "empty", "holds no samples")


def _reduce(pipeline: Pipeline[T], clip: Clip, outputs: Outputs) -> Iterator[Stretch[T]]:
    pieces = []
    for window, output in outputs:
        if not window.is_skipped:
            pieces.append((window, output))
            continue
        start = clip.start + window.start / clip.rate
        end = clip.start + (window.start + len(window.samples)) / clip.rate
        yield Stretch(start, end, pipeline.reduce(clip, iter(pieces)) if pieces else None)
        pieces = []
