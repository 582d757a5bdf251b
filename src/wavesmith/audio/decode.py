"""Any ordinary audio or video file in, mono samples at 16 kHz out.

Samples are float16 everywhere: in the cache, from a file and from an array. That keeps 11 bits at any
level, and a model sees the same numbers whichever way a recording reaches it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import av
import numpy as np

from wavesmith.errors import AudioError

SAMPLE_RATE = 16_000
SAMPLE_TYPE = np.float16
MIN_RATE, MAX_RATE = 1_000, 384_000
MAX_CHANNELS = 32
MIN_SECONDS, MAX_HOURS = 0.1, 12
SILENT_PEAK = 1e-4
"""-80 dBFS: three steps of 16-bit audio."""

_SUFFIXES = "3gp aac aif aifc aiff amr au avi caf flac m4a m4b mka mkv mov mp3 mp4 oga ogg opus sph w64 wav webm wma wv"
AUDIO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())

# FFmpeg picks a reader by content. Playlist readers would open other files and addresses.
_OPEN_OPTIONS = {
    "format_whitelist": "aac,aiff,amr,asf,au,avi,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav,wv",
    "protocol_whitelist": "file",
}
# These state their length exactly. For the others FFmpeg may estimate it from the bit rate.
_EXACT_LENGTH_FORMATS = ("flac", "mov", "aiff")
_BLOCK_SAMPLES = 1 << 17


@dataclass
class AudioFile:
    """Iterates over a file's samples in blocks, so that length does not cost memory."""

    path: Path
    source_rate: int = 0
    source_channels: int = 0

    def __iter__(self) -> Iterator[np.ndarray]:
        if not self.path.is_file():
            raise AudioError(self.path, "missing", "no such file")
        if self.path.stat().st_size == 0:
            raise AudioError(self.path, "empty", "the file is empty")
        try:
            with av.open(str(self.path.absolute()), options=_OPEN_OPTIONS, metadata_errors="ignore") as container:
                yield from self._blocks(container)
        except av.FFmpegError as error:
            raise AudioError(self.path, "broken", f"cannot be decoded as audio ({error.strerror})") from error

    def span(self, first: int, end: int) -> np.ndarray:
        """Decoded from the start, since seeking would not give the very same samples."""
        parts = []
        for block in self:
            parts.append(block[max(first, 0) : end].copy())
            first, end = first - len(block), end - len(block)
            if end <= 0:
                break
        return np.concatenate(parts)

    def stated_seconds(self) -> float:
        """By the header alone, or 0 if it does not say."""
        try:
            with av.open(str(self.path.absolute()), options=_OPEN_OPTIONS, metadata_errors="ignore") as container:
                return min(max(container.duration or 0, 0) / av.time_base, MAX_HOURS * 3600)
        except (av.FFmpegError, ValueError):
            return 0.0

    def _blocks(self, container: av.container.InputContainer) -> Iterator[np.ndarray]:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise AudioError(self.path, "broken", "holds no audio track that can be decoded")
        stream = container.streams.audio[0]
        self.source_rate, self.source_channels = stream.rate, stream.layout.nb_channels
        stated = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0.0
        stated = stated if container.format.name.startswith(_EXACT_LENGTH_FORMATS) else 0.0
        _check_limits(self.path, self.source_rate, self.source_channels, stated)
        seconds = 0.0
        for block in _resample(container.decode(stream), self.path):
            seconds += len(block) / SAMPLE_RATE
            _check_limits(self.path, self.source_rate, self.source_channels, seconds)
            yield block
        if seconds < 0.98 * stated - 0.25:
            raise AudioError(self.path, "broken", f"is cut short: {seconds:.1f} s of a stated {stated:.1f} s")
        if seconds == 0:
            raise AudioError(self.path, "empty", "holds no samples")


def read_audio(path: Path) -> np.ndarray:
    """A whole file's samples."""
    return np.concatenate(list(AudioFile(path)))


def from_array(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Bring float or signed integer samples, (samples,) or (samples, channels), to the standard form."""
    source = "the array"
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi":
        raise AudioError(source, "broken", "expected numbers of shape (samples,) or (samples, channels)")
    if samples.size == 0:
        raise AudioError(source, "empty", "holds no samples")
    channels = samples.reshape(len(samples), -1).T
    _check_limits(source, sample_rate, len(channels), len(samples) / max(sample_rate, 1))
    full_scale = np.iinfo(samples.dtype).max + 1.0 if samples.dtype.kind == "i" else 1.0
    mono = channels.mean(axis=0, dtype=np.float32, keepdims=True) / np.float32(full_scale)
    frame = av.AudioFrame.from_ndarray(mono, format="fltp", layout="mono")
    frame.sample_rate = sample_rate
    return np.concatenate([np.empty(0, SAMPLE_TYPE), *_resample([frame], source)])


def is_silent(samples: np.ndarray) -> bool:
    """Whether the samples stay near one value, zero or not. Stops at the first sign of sound."""
    low, high = np.inf, -np.inf
    for start in range(0, len(samples), SAMPLE_RATE):
        second = samples[start : start + SAMPLE_RATE].astype(np.float32)
        low, high = min(low, second.min()), max(high, second.max())
        if high - low > 2 * SILENT_PEAK:
            return False
    return True


def _check_limits(source: object, rate: int, channels: int, seconds: float) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(source, "limit", f"its sample rate, {rate} Hz, is outside {MIN_RATE} to {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise AudioError(source, "limit", f"has {channels} channels, and the limit is {MAX_CHANNELS}")
    if seconds > MAX_HOURS * 3600:
        raise AudioError(source, "limit", f"is longer than the limit of {MAX_HOURS} hours; split it")


def _resample(frames: Iterable[av.AudioFrame], source: object) -> Iterator[np.ndarray]:
    # Joined files change rate or layout part-way, and one resampler takes only one form.
    for _, run in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.nb_channels)):
        # Packed, not planar: PyAV reads past the end of a frame that has eight planes or more.
        resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, frame_size=_BLOCK_SAMPLES)
        for frame in run:
            frame.pts = None
            yield from (_to_mono(block, source) for block in resampler.resample(frame))
        yield from (_to_mono(block, source) for block in resampler.resample(None))


def _to_mono(frame: av.AudioFrame, source: object) -> np.ndarray:
    # FFmpeg's own float downmix is 3 dB too loud.
    mono = frame.to_ndarray().reshape(frame.samples, -1).mean(axis=1)
    if not np.abs(mono).max() <= np.finfo(SAMPLE_TYPE).max:
        raise AudioError(source, "broken", "holds samples that are not finite or far out of range")
    return mono.astype(SAMPLE_TYPE)
