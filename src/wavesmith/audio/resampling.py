"""Decoded frames as arrays of (samples, channels), at one rate."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

import av
import numpy as np


def resampled(frames: Iterable[av.AudioFrame], rate: int, block_samples: int) -> Iterator[np.ndarray]:
    # Joined files change rate or layout part-way, and one resampler takes only one form.
    joined = _joined(frames, block_samples)
    for _, run in groupby(joined, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        # Packed, not planar: PyAV reads past the end of a frame that has eight planes or more.
        resampler = av.AudioResampler("flt", rate=rate, frame_size=block_samples)
        for frame in chain(run, [None]):
            for block in resampler.resample(frame):
                yield block.to_ndarray().reshape(block.samples, -1)


def _joined(frames: Iterable[av.AudioFrame], samples: int) -> Iterator[av.AudioFrame]:
    """A codec's frames last some 20 ms, and each call of the resampler costs as much as decoding one."""
    waiting = av.AudioFifo()
    channels = 0
    for frame in frames:
        frame.pts = None
        if frame.layout.nb_channels != channels:  # older versions of PyAV do not check this themselves
            channels = frame.layout.nb_channels
            yield from _emptied(waiting)
            waiting = av.AudioFifo()
        try:
            waiting.write(frame)
        except ValueError:  # its rate or format is another, which costs less to learn so than to ask of each frame
            yield from _emptied(waiting)
            waiting = av.AudioFifo()
            waiting.write(frame)
        if waiting.samples >= samples:
            yield from _emptied(waiting)
    yield from _emptied(waiting)


def _emptied(waiting: av.AudioFifo) -> Iterator[av.AudioFrame]:
    if joined := waiting.read():
        joined.pts = None
        yield joined


def side_by_side(tracks: Sequence[Iterator[np.ndarray]], widths: Sequence[int]) -> Iterator[np.ndarray]:
    """The channels of several tracks as those of one. A track that ends early goes on as silence."""
    rests = [np.empty((0, width), np.float32) for width in widths]
    while True:
        rests = [rest if len(rest) else next(track, rest) for rest, track in zip(rests, tracks, strict=True)]
        length = min((len(rest) for rest in rests if len(rest)), default=0)
        if not length:
            return
        yield np.hstack([_fitted(rest[:length], length, width) for rest, width in zip(rests, widths, strict=True)])
        rests = [rest[length:] for rest in rests]


def _fitted(block: np.ndarray, length: int, width: int) -> np.ndarray:
    if not len(block):
        return np.zeros((length, width), np.float32)
    if block.shape[1] != width:  # a broadcast changes its layout between programmes
        return np.repeat(block.mean(1, keepdims=True), width, 1)
    return block
