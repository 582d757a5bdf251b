"""Decoding a stretch of a file without what comes before it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import av
import numpy as np

from wavesmith.audio.decode import SAMPLE_TYPE, AudioFile, audio_streams, to_standard_form

_RESAMPLER_SECONDS = 0.05
"""More than its filter reaches."""
_SETTLING_SECONDS = 0.5
"""A lossy decoder needs the sound before a stretch: MP3 for its bit reservoir, and Opus for its predictors."""
_FIRST_FRAME_SECONDS = 0.3
_LOSSLESS = ("pcm_", "flac", "alac")
_LOSSY = ("mp3", "aac", "opus")
_IN_OGG = ("opus",)
"""FFmpeg stamps the frames of Ogg's other codecs wrongly after some seeks."""


def seek_span(audio: AudioFile, origin: int | None, first: int, end: int) -> np.ndarray:
    """Like `audio.span`. `origin` is the one that a whole reading of the file found."""
    if origin is not None:
        with suppress(av.FFmpegError), audio.open() as container:
            samples = sought(container, audio, origin, first, end) if can_seek(container) else None
            if samples is not None and len(samples) == end - first:
                return samples
    return audio.span(first, end)


def can_seek(container: av.container.InputContainer) -> bool:
    streams = audio_streams(container)
    codecs = _IN_OGG if container.format.name == "ogg" else _LOSSLESS + _LOSSY
    return len(streams) == 1 and streams[0].codec_context.name.startswith(codecs)


def sought(
    container: av.container.InputContainer, audio: AudioFile, origin: int, first: int, end: int
) -> np.ndarray | None:
    """It is shorter where the file ends. None if the file cannot be entered there."""
    codec = audio_streams(container)[0].codec_context
    rate = codec.sample_rate
    # Starting where both rates have a sample keeps the resampler's phase.
    periods_a_second = math.gcd(rate, audio.rate)
    period = max(math.floor((first / audio.rate - _RESAMPLER_SECONDS) * periods_a_second), 0)
    start = period * rate // periods_a_second
    stop = math.ceil((end / audio.rate + _RESAMPLER_SECONDS) * rate)
    settling = _SETTLING_SECONDS if codec.name.startswith(_LOSSY) else 0
    stretch = _between(_placed_frames(container, origin, start - round(settling * rate)), start, stop)
    if stretch is None:
        return None
    skipped = period * audio.rate // periods_a_second
    samples = np.empty(0, SAMPLE_TYPE)
    for block in to_standard_form([stretch], audio.name, audio.channel, audio.rate):
        samples = np.concatenate([samples, block])
        if skipped + len(samples) >= end:
            break
    return samples[first - skipped : end - skipped]


def _placed_frames(
    container: av.container.InputContainer, origin: int, start: int
) -> Iterator[tuple[int, av.AudioFrame]]:
    """Frames from `start` or before, each with the number of its first sample."""
    stream = audio_streams(container)[0]
    rate = stream.codec_context.sample_rate
    assert stream.time_base
    samples_a_tick = stream.time_base * rate
    # The first frame of a file, or after a seek, may be trimmed, and its timestamp rounded.
    entry = start - round(_FIRST_FRAME_SECONDS * rate)
    frames = container.decode(stream)
    place = 0
    if entry > 0:
        container.seek(int((origin + entry) / samples_a_tick), stream=stream)
        frames = islice(frames, 1, None)
    for number, frame in enumerate(frames):
        if entry > 0 and number == 0:
            if frame.pts is None:
                return
            place = round(frame.pts * samples_a_tick) - origin
        yield place, frame
        place += frame.samples


def _between(frames: Iterator[tuple[int, av.AudioFrame]], start: int, stop: int) -> av.AudioFrame | None:
    """One frame that begins at the very sample. None if the frames begin after it."""
    waiting = av.AudioFifo()
    surplus = None
    for place, frame in frames:
        if place + frame.samples <= start:
            continue
        if surplus is None:
            surplus = start - place
        if surplus < 0:
            return None
        frame.pts = None
        waiting.write(frame)
        if place + frame.samples >= stop:
            break
    if surplus:
        waiting.read(surplus)
    return waiting.read()
