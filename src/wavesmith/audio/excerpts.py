"""Short stretches from anywhere in a long file, at its own rate, without reading it through first."""

from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

import av
import numpy as np

from wavesmith.audio.decode import AudioFile, audio_streams
from wavesmith.audio.seeking import can_seek, sought

_NEAR_SECONDS = 2
"""A stretch that starts within this is decoded from the start of the file."""
_LATE_SECONDS = 0.05


class Excerpts:
    """It keeps the file open, since FFmpeg finds its way in an MP3 by what it has read. It is for one thread."""

    def __init__(self, path: Path, channel: int | None, sensor_rate: float = 0.0) -> None:
        self._stack = ExitStack()
        self._audio = AudioFile(path, channel, given_rate=sensor_rate)
        next(iter(self._audio))  # A file that cannot be decoded gets its usual error.
        self.rate = self._audio.rate = self._audio.source_rate
        self.seconds = self._audio.header().seconds
        """As the file states it, which for some formats is an estimate, or 0."""
        self._container = None
        self._origin = 0
        with suppress(av.FFmpegError):
            container = self._stack.enter_context(self._audio.open())
            if can_seek(container) and (origin := _origin_of(container)) is not None:
                self._container = container
                self._origin = origin

    def between(self, start: float, end: float) -> np.ndarray:
        """It is shorter, or empty, where the file ends."""
        first, last = (round(seconds * self.rate) for seconds in (start, end))
        if self._container and start > _NEAR_SECONDS:
            with suppress(av.FFmpegError):
                samples = sought(self._container, self._audio, self._origin, first, last)
                if samples is not None:
                    return samples
        return self._audio.span(first, last)

    def close(self) -> None:
        self._stack.close()


def _origin_of(container: av.container.InputContainer) -> int | None:
    """The timestamp of the file's first sample, in samples. The first frame may be trimmed, so the second tells."""
    stream = audio_streams(container)[0]
    rate = stream.codec_context.sample_rate
    frames = list(islice(container.decode(stream), 2))
    if len(frames) < 2 or frames[1].time is None:
        return None
    origin = round(frames[1].time * rate) - frames[0].samples
    # Where the sound of a video starts late, time starts with its picture.
    opening = round((container.start_time or 0) / av.time_base * rate)
    return opening if origin - opening > _LATE_SECONDS * rate else origin
