"""One audio track's frames on its container's clock: silence stands wherever sound is missing."""

import math
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import av
from av.audio.plane import AudioPlane

_STAMPED_FORMATS = ("mov", "matroska", "ogg", "flac", "wv")
"""These store exact times. For the others FFmpeg counts packets or guesses, so a loss shows in the bytes alone."""
_JITTER_SECONDS = 0.05
_FRAMES_AHEAD = 24
"""A jump of the clock is believed if this many frames agree with it."""
_RESTART_SECONDS = 1
"""A clock that goes back further has started again, as where streams were joined."""
_MOST_SILENT_SECONDS = 3600
_SILENT_BLOCK_SAMPLES = 1 << 16
_MOST_BAD_PACKETS_IN_A_ROW = 1000
_TAGS = (b"ID3", b"TAG", b"APETAGEX")
_ID3_HEADER = re.compile(rb"ID3[\2-\4]\0.([\0-\x7f]{4})", re.DOTALL)
"""It ends with the tag's size, in seven bits a byte."""
_OGG_HEADER_BYTES = 1 << 20
_OGG_FIRST_PAGE = b"OggS\0\2"
_OGG_PAGE_OF_SOUND = re.compile(rb"OggS\0.(?!\0{8}|\xff{8})", re.DOTALL)

_Stamped = tuple[av.AudioFrame, av.Packet, int, int, bool]
"""With the count of samples before it, how many later than that it is due, and whether it follows damage."""


class Track:
    """Iterates once over the frames. Places are counted in samples, at the rate that the stream states."""

    def __init__(self, container: av.container.InputContainer, stream: av.AudioStream, file: BinaryIO) -> None:
        self._container = container
        self._stream = stream
        self._file = file
        self._rate = stream.codec_context.sample_rate
        self._is_stamped = container.format.name.startswith(_STAMPED_FORMATS)
        self._filled = 0
        self._gaps: list[float] = []
        self._damage: list[float] = []
        self._jumps: list[float] = []
        self.clock_seconds = 0.0
        """Once it is read: how far its clock ran, whatever sound there was."""
        self.origin: int | None = None
        """Once it is read: the timestamp of its first sample, if all timestamps count samples exactly."""

    @property
    def warnings(self) -> list[str]:
        """Once it is read."""
        found = []
        if self._damage:
            timing = "" if self._is_stamped else ", and later times rest on an estimate of its length"
            found.append(f"is damaged in {_places(self._damage)}. Silence stands for what was lost{timing}")
        if self._gaps:
            found.append(f"has no sound in {_places(self._gaps)}, where its clock runs on. Silence stands there")
        if self._jumps:
            found.append(
                f"has a clock that jumps too far to follow in {_places(self._jumps)}. Later times may be early"
            )
        return found

    def __iter__(self) -> Iterator[av.AudioFrame]:
        rate = self._rate
        jitter = _JITTER_SECONDS * rate
        restart = -_RESTART_SECONDS * rate
        # Time starts with the file's first picture or sound.
        allowed = round((self._container.start_time or 0) / av.time_base * rate)
        stamped = self._stamped()
        ahead: deque[_Stamped] = deque()
        while entry := ahead.popleft() if ahead else next(stamped, None):
            frame, packet, place, lead, follows_damage = entry
            if not place and lead - allowed <= jitter:  # a codec's delay is no late start
                allowed = lead
            if follows_damage or not restart <= lead - allowed <= jitter:
                ahead.extend(islice(stamped, _FRAMES_AHEAD - len(ahead)))
                leads = [lead, *(later for *_, later, _ in ahead)]
                gap = min(leads) - allowed
                passed = (place + self._filled) / rate
                if follows_damage:
                    self._damage.append(passed)
                if gap > 0 and (follows_damage or (gap > jitter and ahead)):
                    allowed += gap
                    if self._accept(gap, passed, packet, follows_damage):
                        yield from _silence_like(frame, round(gap * frame.sample_rate / rate))
                elif max(leads) - allowed < restart:
                    allowed = lead
            yield frame
        if self._filled:
            self.origin = None

    def _accept(self, gap: int, passed: float, packet: av.Packet, follows_damage: bool) -> bool:
        """Whether a jump of the clock, `passed` seconds into the file, stands for missing sound."""
        if passed and self._begins_ogg_stream(packet):
            return False
        # A few wrong bytes must not become hours of silence.
        stated = (self._container.duration or math.inf) / av.time_base if self._is_stamped else math.inf
        if passed + gap / self._rate > stated + 1 or self._filled + gap > _MOST_SILENT_SECONDS * self._rate:
            self._jumps.append(passed)
            return False
        if passed and not follows_damage:
            self._gaps.append(passed)
        self._filled += gap
        return True

    def _begins_ogg_stream(self, packet: av.Packet) -> bool:
        """Each of a chain of streams has its own clock, which may begin anywhere."""
        if self._container.format.name != "ogg" or not packet.pos:
            return False
        place = self._file.tell()
        start = self._file.seek(max(packet.pos - _OGG_HEADER_BYTES, 0))
        _, first_page, since = self._file.read(packet.pos - start).rpartition(_OGG_FIRST_PAGE)
        self._file.seek(place)
        # FFmpeg finds the clock of a FLAC stream one page late.
        return bool(first_page) and len(_OGG_PAGE_OF_SOUND.findall(since)) <= (
            self._stream.codec_context.name == "flac"
        )

    def _stamped(self) -> Iterator[_Stamped]:
        """Packets that cannot be decoded are passed over, as a player would. This runs for each, so it is kept lean."""
        rate = self._rate
        codec = self._stream.codec_context
        channels = codec.layout.nb_channels
        samples_a_tick = float((self._stream.time_base or 0) * rate)
        is_stamped = self._is_stamped
        is_mp3 = self._container.format.name == "mp3"
        loss = _Loss()
        samples = 0
        lead = round((self._stream.start_time or 0) * samples_a_tick)
        last = None
        origin = None
        is_steady = True
        for packet in self._container.demux(self._stream):
            try:
                frames = codec.decode(packet)
            except av.FFmpegError as error:
                is_steady = False
                loss.fail(packet, last, samples, error)
                continue
            follows_damage = False
            if is_mp3 and packet.size and not memoryview(packet)[0]:  # its decoder passes over zeros without a word
                loss.begin(packet, last, samples)
            elif frames and (loss.start or not samples):
                follows_damage = bool(loss.start)
                lead += loss.end(packet, samples, frames[0].samples)
            if packet.size:
                last = packet
            for frame in frames:
                pts = frame.pts
                if pts is None:
                    is_steady = False
                else:
                    offset = round(pts * samples_a_tick) - samples
                    if is_stamped:
                        lead = offset
                    if offset != origin and samples:  # the first frame may be trimmed
                        is_steady &= origin is None
                        origin = offset
                yield frame, packet, samples, lead, follows_damage
                if frame.sample_rate == rate and frame.layout.nb_channels == channels:
                    samples += frame.samples
                else:
                    is_steady = False
                    samples += round(frame.samples * rate / frame.sample_rate)
                follows_damage = False
        if loss.error and not samples:
            raise loss.error
        if last and last.pts is not None:
            ticks = last.pts + (last.duration or 0) - (self._stream.start_time or 0)
            self.clock_seconds = ticks * samples_a_tick / rate
        self.origin = origin if is_steady else None


class _Loss:
    """How much sound a run of bad packets held, by its share of the file's bytes."""

    def __init__(self) -> None:
        self.start: tuple[int, int] | None = None
        """The byte and the sample at which the run began, while it lasts."""
        self.error: av.FFmpegError | None = None
        self._bad_packets = 0
        self._bytes_without_sound = 0
        self._tag_end = 0

    def begin(self, packet: av.Packet, last_good: av.Packet | None, samples: int) -> None:
        if (packet.pos or 0) < self._tag_end:
            return
        self.start = self.start or ((last_good.pos or 0) + last_good.size if last_good else 0, samples)

    def fail(self, packet: av.Packet, last_good: av.Packet | None, samples: int, error: av.FFmpegError) -> None:
        self.error = error
        # Where two MP3 files were joined, there are tags. One with a picture spans many packets.
        content = bytes(packet)
        position = packet.pos or 0
        if tag := _ID3_HEADER.search(content):
            self._tag_end = position + tag.end() + sum(byte << 7 * power for power, byte in enumerate(tag[1][::-1]))
        if content.startswith(_TAGS) or position < self._tag_end:
            self._bytes_without_sound += packet.size
            return
        self.begin(packet, last_good, samples)
        self._bad_packets += 1
        if self._bad_packets > _MOST_BAD_PACKETS_IN_A_ROW:
            raise error

    def end(self, packet: av.Packet, samples: int, frame_samples: int) -> int:
        """At the first good packet of the file, or after a run. Gives the samples lost, in whole frames."""
        position = packet.pos or 0
        first_byte, samples_before = self.start or (0, 0)
        self.start = None
        self._bad_packets = 0
        if not samples_before:
            self._bytes_without_sound = position
            return 0
        held = (position - first_byte) * samples_before / max(first_byte - self._bytes_without_sound, 1)
        self._bytes_without_sound += position - first_byte
        return max(round((held - (samples - samples_before)) / frame_samples), 0) * frame_samples


def _silence_like(frame: av.AudioFrame, samples: int) -> Iterator[av.AudioFrame]:
    """In the frame's own form, so that one resampler takes both."""
    rest = b"\x80" if frame.format.name.startswith("u8") else b"\0"
    for start in range(0, samples, _SILENT_BLOCK_SAMPLES):
        silence = av.AudioFrame(frame.format.name, frame.layout.name, min(samples - start, _SILENT_BLOCK_SAMPLES))
        silence.sample_rate = frame.sample_rate
        for index in range(frame.layout.nb_channels if frame.format.is_planar else 1):
            plane = AudioPlane(silence, index)
            plane.update(rest * plane.buffer_size)
        yield silence


def _places(seconds: list[float]) -> str:
    return f"{len(seconds):,} place(s), first at {seconds[0]:.2f} s"
