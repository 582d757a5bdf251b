"""Any ordinary audio or video file in, mono samples out, at 16 kHz unless a model asks for another rate.

Samples are float16 everywhere: in the cache, from a file and from an array. That keeps 11 bits at any
level, and a model sees the same numbers whichever way a recording reaches it.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from wavesmith.audio.chunks import RepairedFile, find_repair
from wavesmith.audio.clock import Track
from wavesmith.audio.resampling import resampled, side_by_side
from wavesmith.audio.sensor_rates import stated_rate
from wavesmith.audio.sensors import Signal, is_sensor_source, read_signal
from wavesmith.errors import AudioError, WavesmithError

SAMPLE_RATE = 16_000
SAMPLE_TYPE = np.float16
MIN_RATE = 50
LOWEST_SOUND_RATE = 4_000
"""A model at a lower rate is one of vibration, and has a front end to suit."""
MAX_RATE = 1_000_000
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
# A file of these that is shorter than it states is broken. One of the next is read as far as it goes.
_INDEXED_FORMATS = ("flac", "mov")
_STREAMED_FORMATS = ("matroska", "mp3", "caf", "wv")
# A variable bit rate can make the estimated length of these ten times too long.
_ESTIMATED_LENGTH_FORMATS = ("mp3", "aac", "amr")
_BLOCK_SAMPLES = 1 << 17
_FRACTIONS_OF_A_HERTZ = 1000
"""A sensor may run at 51.2 Hz, and FFmpeg takes whole rates, so it is given both rates multiplied by this."""
_CANCELLED_POWER = 1e-3
"""A mix 30 dB below its channels holds little but their coding noise."""
# Tags that are not UTF-8 stop older versions of PyAV unless told otherwise. Version 19 has no such argument.
_PYAV_ARGUMENTS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class Header(NamedTuple):
    seconds: float
    channels: int
    rate: int


class _Opened(NamedTuple):
    container: av.container.InputContainer
    file: BinaryIO
    warning: str
    """What is wrong with its header, if anything."""


@dataclass
class AudioFile:
    """Iterates over a file's samples in blocks, so that length does not cost memory."""

    source: Path | bytes
    """A path, or a file's content."""
    channel: int | None = None
    """Counted from 0, through all audio tracks in turn. None mixes all."""
    rate: int = SAMPLE_RATE
    """Of the samples that it gives."""
    least_rate: int = 0
    """A file at a lower rate cannot hold what the model listens for, and is refused."""
    given_rate: float = field(default_factory=stated_rate)
    """That of a sensor's file, if the user stated it."""
    scale: float = 0.0
    """By which a sensor's samples are multiplied. With 0, each file has its own."""
    source_rate: int = 0
    source_channels: int = 0
    warning: str = ""
    """Once it is read: what was wrong with it, if anything."""
    origin: int | None = None
    """Once it is read: the timestamp of its first sample, in samples, if all timestamps count samples exactly."""

    @property
    def name(self) -> str:
        return "the audio data" if isinstance(self.source, bytes) else str(self.source)

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            with ExitStack() as stack:
                yield from self._sensor_blocks() if is_sensor_source(self.source) else self._blocks(stack)
        except av.FFmpegError as error:
            raise AudioError(self.name, "broken", f"cannot be decoded as audio ({error.strerror})") from error
        except OSError as error:
            raise AudioError(self.name, "broken", f"cannot be read ({error.strerror})") from error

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
            if is_sensor_source(self.source):
                signal = self._signal()
                return Header(len(signal.samples) / signal.rate, signal.samples.shape[1], round(signal.rate))
            with self.open() as container:
                return _header(container)
        except (av.FFmpegError, AudioError, OSError, ValueError):
            return Header(0.0, 0, 0)

    @contextmanager
    def open(self) -> Iterator[av.container.InputContainer]:
        with ExitStack() as stack:
            yield self._open(stack).container

    def _open(self, stack: ExitStack) -> _Opened:
        if isinstance(self.source, Path) and not self.source.is_file():
            raise AudioError(self.name, "missing", "no such file")
        file: BinaryIO = io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")
        stack.enter_context(file)
        if not file.read(1):
            raise AudioError(self.name, "empty", "the file is empty")
        repair = find_repair(file, MAX_RATE)
        file.seek(0)
        shown: Any = file
        if repair.patches:
            shown = RepairedFile(file, repair)
        elif isinstance(self.source, Path):  # FFmpeg reads faster by itself
            shown = str(self.source.absolute())
        container = stack.enter_context(av.open(shown, "r", options=_OPEN_OPTIONS, **_PYAV_ARGUMENTS))
        return _Opened(container, file, repair.warning)

    def _blocks(self, stack: ExitStack) -> Iterator[np.ndarray]:
        opened = self._open(stack)
        container = opened.container
        streams = audio_streams(container)
        if not streams:
            raise AudioError(self.name, "broken", "holds no audio track that can be decoded")
        header = _header(container)
        self.source_rate = header.rate
        self.source_channels = header.channels
        stated = max(_stated_seconds(container, stream) for stream in streams)
        check_limits(
            self.name, header.rate, header.channels, self._counted_if_long(container, stated or header.seconds)
        )
        check_band(self.name, header.rate, self.least_rate)
        # Each track has a reader of its own, so that none waits in memory for another, however they are interleaved.
        readers = [opened, *(self._open(stack) for _ in streams[1:])]
        tracks = [Track(own, audio_streams(own)[number], file) for number, (own, file, _) in enumerate(readers)]
        parts = [resampled(track, self.rate, _BLOCK_SAMPLES) for track in tracks]
        blocks = parts[0] if len(parts) == 1 else side_by_side(parts, list(map(_channels_of, streams)))
        seconds = 0.0
        for block in _as_mono(blocks, self.name, self.channel):
            seconds += len(block) / self.rate
            check_limits(self.name, header.rate, header.channels, seconds)
            yield block
        warnings = [opened.warning, *(warning for track in tracks for warning in track.warnings)]
        if max(seconds, *(track.clock_seconds for track in tracks)) < 0.98 * stated - 0.25:
            warnings.append(f"is cut short: {seconds:.1f} s of a stated {stated:.1f} s")
            if container.format.name.startswith(_INDEXED_FORMATS):
                raise AudioError(self.name, "broken", warnings[-1])
        if seconds == 0:
            raise AudioError(self.name, "empty", "holds no samples")
        if unread := len(container.streams.audio) - len(streams):
            warnings.append(f"has {unread} audio track(s) that cannot be decoded. The others were read")
        self.warning = ". It ".join(dict.fromkeys(filter(None, warnings)))
        self.origin = tracks[0].origin if len(tracks) == 1 else None

    def _signal(self) -> Signal:
        return read_signal(self.source, self.name, self.given_rate, MAX_CHANNELS)

    def _sensor_blocks(self) -> Iterator[np.ndarray]:
        signal = self._signal()
        self.source_rate = round(signal.rate)
        self.source_channels = signal.samples.shape[1]
        self.warning = signal.warning
        check_limits(self.name, self.source_rate, self.source_channels, len(signal.samples) / signal.rate)
        check_band(self.name, self.source_rate, self.least_rate)
        samples = signal.scaled(self.scale)
        if np.abs(samples).max() > np.finfo(SAMPLE_TYPE).max:
            cause = "its values are far larger than those of the training data. Is it in another unit?"
            raise AudioError(self.name, "broken", cause)
        factor = 1 if signal.rate == self.source_rate else _FRACTIONS_OF_A_HERTZ

        def frames(axis: np.ndarray) -> Iterator[av.AudioFrame]:
            for start in range(0, len(axis), _BLOCK_SAMPLES):
                block = axis[None, start : start + _BLOCK_SAMPLES].astype(np.float32)
                frame = av.AudioFrame.from_ndarray(block, format="flt", layout="mono")
                frame.sample_rate = round(signal.rate * factor)
                yield frame

        axes = [resampled(frames(axis), self.rate * factor, _BLOCK_SAMPLES) for axis in samples.T]
        yield from _as_mono(side_by_side(axes, [1] * len(axes)), self.name, self.channel)

    def _counted_if_long(self, container: av.container.InputContainer, seconds: float) -> float:
        if seconds <= MAX_HOURS * 3600 or container.format.name not in _ESTIMATED_LENGTH_FORMATS:
            return seconds
        with self.open() as again:
            ticks = sum(packet.duration or 0 for packet in again.demux(audio=0))
        return float(ticks * (container.streams.audio[0].time_base or 0))


def audio_streams(container: av.container.InputContainer) -> list[av.AudioStream]:
    """Those that can be decoded."""
    return [stream for stream in container.streams.audio if stream.codec_context and _channels_of(stream)]


def _channels_of(stream: av.AudioStream) -> int:
    return stream.codec_context.layout.nb_channels


def _header(container: av.container.InputContainer) -> Header:
    streams = audio_streams(container)
    rate = max((stream.codec_context.sample_rate for stream in streams), default=0)
    return Header(max(container.duration or 0, 0) / av.time_base, sum(map(_channels_of, streams)), rate)


def _stated_seconds(container: av.container.InputContainer, stream: av.AudioStream) -> float:
    """The track's length, where the file states it exactly. Otherwise 0."""
    name = container.format.name
    if not name.startswith(_INDEXED_FORMATS + _STREAMED_FORMATS):
        return 0.0
    if stream.duration and stream.time_base:
        seconds = float(stream.duration * stream.time_base)
        may_be_estimated = name == "mp3" and seconds * (stream.bit_rate or 0) / 8 < 1.01 * (container.size or 0)
        return 0.0 if may_be_estimated else seconds
    if len(container.streams) > len(container.streams.audio):  # the file's length may be that of its video
        return 0.0
    return ((container.duration or 0) - (container.start_time or 0)) / av.time_base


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
    if not (isinstance(rate, int) and MIN_RATE <= rate <= MAX_RATE):
        raise WavesmithError(f"--sample-rate {rate}: expected auto, or {MIN_RATE} to {MAX_RATE}, in Hz.")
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
    return _as_mono(resampled(frames, rate, block_samples), source, channel)


def _as_mono(blocks: Iterable[np.ndarray], source: str, channel: int | None) -> Iterator[np.ndarray]:
    channel_energy = 0.0
    mixed_energy = 0.0
    for block in blocks:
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
