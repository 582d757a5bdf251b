"""Any ordinary audio or video file in, mono samples out, at 16 kHz unless a model asks for another rate.

Samples are float16 everywhere: in the cache, from a file and from an array. That keeps 11 bits at any
level, and a model sees the same numbers whichever way a recording reaches it.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from wavesmith.errors import AudioError, WavesmithError

SAMPLE_RATE = 16_000
SAMPLE_TYPE = np.float16
MIN_RATE = 1_000
LOWEST_MODEL_RATE = 4_000
MAX_RATE = 384_000
MAX_CHANNELS = 32
MIN_SECONDS = 0.1
MAX_HOURS = 12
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
# A variable bit rate can make the estimated length of these ten times too long.
_ESTIMATED_LENGTH_FORMATS = ("mp3", "aac", "amr")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")
_MOST_BAD_PACKETS_IN_A_ROW = 1000
_CANCELLED_POWER = 1e-3
"""A mix 30 dB below its channels holds little but their coding noise."""
# Tags that are not UTF-8 stop older versions of PyAV unless told otherwise. Version 19 has no such argument.
_PYAV_ARGUMENTS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class Header(NamedTuple):
    seconds: float
    channels: int
    rate: int


class _Clock:
    """Finds whether a stream's timestamps can be trusted after a seek. Gaps, joins and rounding spoil them."""

    def __init__(self, stream: av.AudioStream) -> None:
        self._rate = stream.codec_context.sample_rate
        self._channels = stream.codec_context.layout.nb_channels
        self._scaled_tick, self._scale = ((stream.time_base or 0) * self._rate).as_integer_ratio()
        self._samples = 0
        self._scaled_origin: int | None = None
        self._is_steady = True

    def count(self, frame: av.AudioFrame) -> None:
        if frame.pts is None or frame.sample_rate != self._rate or frame.layout.nb_channels != self._channels:
            self._is_steady = False
        elif self._samples:  # the first frame may be trimmed
            origin = frame.pts * self._scaled_tick - self._samples * self._scale
            self._is_steady &= self._scaled_origin in (None, origin)
            self._scaled_origin = origin
        self._samples += frame.samples

    @property
    def origin(self) -> int | None:
        is_known = self._is_steady and self._scaled_origin is not None
        return round((self._scaled_origin or 0) / self._scale) if is_known else None


@dataclass
class AudioFile:
    """Iterates over a file's samples in blocks, so that length does not cost memory."""

    source: Path | bytes
    """A path, or a file's content."""
    channel: int | None = None
    """Counted from 0. None mixes all."""
    rate: int = SAMPLE_RATE
    """Of the samples that it gives."""
    least_rate: int = 0
    """A file at a lower rate cannot hold what the model listens for, and is refused."""
    source_rate: int = 0
    source_channels: int = 0
    warning: str = ""
    """Once it is read: what was lost to damage, if anything."""
    origin: int | None = None
    """Once it is read: the timestamp of its first sample, in samples, if all timestamps count samples exactly."""

    @property
    def name(self) -> str:
        return "the audio data" if isinstance(self.source, bytes) else str(self.source)

    def __iter__(self) -> Iterator[np.ndarray]:
        if isinstance(self.source, Path) and not self.source.is_file():
            raise AudioError(self.name, "missing", "no such file")
        if not (len(self.source) if isinstance(self.source, bytes) else self.source.stat().st_size):
            raise AudioError(self.name, "empty", "the file is empty")
        try:
            with self.open() as container:
                yield from self._blocks(container)
        except av.FFmpegError as error:
            raise AudioError(self.name, "broken", f"cannot be decoded as audio ({error.strerror})") from error

    def span(self, first: int, end: int) -> np.ndarray:
        return self.spans([(first, end)])[0]

    def spans(self, places: Sequence[tuple[int, int]]) -> list[np.ndarray]:
        """Decoded from the start, in one pass."""
        parts: list[list[np.ndarray]] = [[] for _ in places]
        passed = 0
        for block in self:
            for own, (first, end) in zip(parts, places, strict=True):
                own.append(block[max(first - passed, 0) : max(end - passed, 0)].copy())
            passed += len(block)
            if passed >= max(end for _, end in places):
                break
        return list(map(np.concatenate, parts))

    def header(self) -> Header:
        """Zeros where it does not say, or cannot be read."""
        try:
            with self.open() as container:
                seconds = max(container.duration or 0, 0) / av.time_base
                codec = container.streams.audio[0].codec_context
                return Header(seconds, codec.layout.nb_channels, codec.sample_rate)
        except (av.FFmpegError, ValueError, IndexError, AttributeError):
            return Header(0.0, 0, 0)

    def open(self) -> av.container.InputContainer:
        file = io.BytesIO(self.source) if isinstance(self.source, bytes) else str(self.source.absolute())
        return av.open(file, "r", options=_OPEN_OPTIONS, **_PYAV_ARGUMENTS)

    def _blocks(self, container: av.container.InputContainer) -> Iterator[np.ndarray]:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise AudioError(self.name, "broken", "holds no audio track that can be decoded")
        stream = container.streams.audio[0]
        self.source_rate = stream.codec_context.sample_rate
        self.source_channels = stream.codec_context.layout.nb_channels
        stated = self._stated_seconds(container, stream)
        check_limits(self.name, self.source_rate, self.source_channels, stated)
        check_band(self.name, self.source_rate, self.least_rate)
        seconds = 0.0
        for block in to_standard_form(self._frames(container, stream), self.name, self.channel, self.rate):
            seconds += len(block) / self.rate
            check_limits(self.name, self.source_rate, self.source_channels, seconds)
            yield block
        if container.format.name.startswith(_EXACT_LENGTH_FORMATS) and seconds < 0.98 * stated - 0.25:
            raise AudioError(self.name, "broken", f"is cut short: {seconds:.1f} s of a stated {stated:.1f} s")
        if seconds == 0:
            raise AudioError(self.name, "empty", "holds no samples")

    def _stated_seconds(self, container: av.container.InputContainer, stream: av.AudioStream) -> float:
        seconds = (container.duration or 0) / av.time_base
        if stream.duration and stream.time_base:
            seconds = float(stream.duration * stream.time_base)
        elif container.format.name.startswith(_EXACT_LENGTH_FORMATS):
            return 0.0  # the container's length may be that of its video
        if seconds > MAX_HOURS * 3600 and container.format.name in _ESTIMATED_LENGTH_FORMATS:
            with self.open() as again:
                ticks = sum(packet.duration or 0 for packet in again.demux(audio=0))
            return float(ticks * (stream.time_base or 0))
        return seconds

    def _frames(self, container: av.container.InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
        """Packets that cannot be decoded are passed over, as a player would."""
        decoded_seconds = 0.0
        gaps: list[float] = []
        bad_in_a_row = 0
        failure = None
        clock = _Clock(stream)
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError as error:
                failure = error
                if bytes(packet).startswith(_TAGS):  # where two MP3 files were joined
                    continue
                bad_in_a_row += 1
                if bad_in_a_row > _MOST_BAD_PACKETS_IN_A_ROW:
                    raise
                continue
            if frames and bad_in_a_row:
                gaps.append(decoded_seconds)
                bad_in_a_row = 0
            for frame in frames:
                decoded_seconds += frame.samples / frame.sample_rate
                clock.count(frame)
                yield frame
        if failure and not decoded_seconds:
            raise failure
        self.origin = None if failure else clock.origin
        if gaps:
            self.warning = (
                f"is damaged in {len(gaps)} place(s), first at {gaps[0]:.2f} s. Sound may be lost there, "
                "and later times may be early"
            )


def read_audio(path: Path) -> np.ndarray:
    """A whole file's samples."""
    return np.concatenate(list(AudioFile(path)))


def is_silent(samples: np.ndarray) -> bool:
    """Whether the samples stay near one value, zero or not. Stops at the first sign of sound."""
    low = np.inf
    high = -np.inf
    for start in range(0, len(samples), SAMPLE_RATE):
        second = samples[start : start + SAMPLE_RATE].astype(np.float32)
        low = min(low, second.min())
        high = max(high, second.max())
        if high - low > 2 * SILENT_PEAK:
            return False
    return True


def check_rate(rate: object) -> int:
    """Of a rate at which a model is to listen."""
    if not (isinstance(rate, int) and LOWEST_MODEL_RATE <= rate <= MAX_RATE):
        raise WavesmithError(f"--sample-rate {rate}: expected auto, or {LOWEST_MODEL_RATE} to {MAX_RATE}, in Hz.")
    return rate


def check_limits(source: object, rate: int, channels: int, seconds: float) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(source, "limit", f"its sample rate, {rate} Hz, is outside {MIN_RATE} to {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise AudioError(source, "limit", f"has {channels} channels, and the limit is {MAX_CHANNELS}")
    if seconds > MAX_HOURS * 3600:
        raise AudioError(source, "limit", f"is longer than the limit of {MAX_HOURS} hours; split it")


def check_band(source: object, rate: int, least_rate: int) -> None:
    if rate < least_rate:
        cause = (
            f"at {rate:,} Hz it holds no sound above {rate / 2000:g} kHz, and the model listens higher: "
            f"it needs recordings at {least_rate:,} Hz or more"
        )
        raise AudioError(source, "narrowband", cause)


def to_standard_form(
    frames: Iterable[av.AudioFrame],
    source: str,
    channel: int | None = None,
    rate: int = SAMPLE_RATE,
    block_samples: int = _BLOCK_SAMPLES,
) -> Iterator[np.ndarray]:
    """Blocks of one channel, or of the mean of all, at this rate."""
    channel_energy = 0.0
    mixed_energy = 0.0
    for block in _resampled(frames, rate, block_samples):
        channels = block.shape[1]
        if channel is not None and 1 < channels <= channel:
            raise AudioError(source, "missing", f"has no channel {channel}: its {channels} are counted from 0")
        is_mixed = channels > 1 and channel is None
        # FFmpeg's own float downmix is 3 dB too loud.
        mono = block.mean(axis=1) if is_mixed else block[:, min(channel or 0, channels - 1)]
        if not np.abs(mono).max() <= np.finfo(SAMPLE_TYPE).max:
            raise AudioError(source, "broken", "holds samples that are not finite or far out of range")
        if is_mixed and block.max() > SILENT_PEAK * 10:
            channel_energy += float(np.square(block).sum()) / channels**2
            mixed_energy += float(np.square(mono).sum())
        yield mono.astype(SAMPLE_TYPE)
    if mixed_energy < _CANCELLED_POWER * channel_energy:
        cause = "its channels cancel when they are mixed. Choose one, with a channel column in a manifest"
        raise AudioError(source, "broken", cause)


def _resampled(frames: Iterable[av.AudioFrame], rate: int, block_samples: int) -> Iterator[np.ndarray]:
    """Blocks of (samples, channels)."""
    # Joined files change rate or layout part-way, and one resampler takes only one form.
    for _, run in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        # Packed, not planar: PyAV reads past the end of a frame that has eight planes or more.
        resampler = av.AudioResampler("flt", rate=rate, frame_size=block_samples)
        for frame in chain(_joined(run, block_samples), [None]):
            for block in resampler.resample(frame):
                yield block.to_ndarray().reshape(block.samples, -1)


def _joined(frames: Iterable[av.AudioFrame], block_samples: int) -> Iterator[av.AudioFrame]:
    """A codec's frames last some 20 ms, and each call of the resampler costs as much as decoding one."""
    waiting = av.AudioFifo()
    for frame in chain(frames, [None]):
        if frame is not None:
            frame.pts = None
            waiting.write(frame)
        if (frame is None or waiting.samples >= block_samples) and (joined := waiting.read()):
            joined.pts = None
            yield joined
