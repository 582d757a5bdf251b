"""When a recording began, as its recorder wrote it into the file, and how long it lasts."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

import av

from wavesmith.audio.chunks import guano_text
from wavesmith.audio.decode import AudioFile, audio_streams
from wavesmith.audio.sensors import is_sensor_source
from wavesmith.errors import AudioError

_GUANO = re.compile(r"^\s*Timestamp\s*:\s*(?P<time>[-0-9]{10}[T ][0-9:.]+)\s*(?P<zone>Z|[-+][0-9:]+)?", re.MULTILINE)
_AUDIOMOTH = re.compile(r"Recorded at (?P<time>[0-9:]{8})\S* (?P<date>[0-9/]{10}) \(UTC(?P<zone>[-+][0-9:]+)?\)")
_OFFSET = re.compile(r"(?P<sign>[-+])(?P<hours>[0-9]{1,2}):?(?P<minutes>[0-9]{2})?")
_STATED_LENGTH_FORMATS = ("wav", "w64", "aiff", "flac", "ogg", "mov")
"""The length of any other may be an estimate, or be stated for a file that was cut short."""


class RecorderTags(NamedTuple):
    seconds: float
    """0 if the file cannot be read."""
    start: datetime | None = None
    """From GUANO or AudioMoth's comment."""
    originated: datetime | None = None
    """From Broadcast WAV. Hand-held recorders give the start there, but editors give the time of their export."""


def read_tags(path: Path, sensor_rate: float = 0.0) -> RecorderTags:
    if is_sensor_source(path):
        return RecorderTags(AudioFile(path, given_rate=sensor_rate).header().seconds)
    try:
        with AudioFile(path).open() as container, path.open("rb") as file:
            tags = {
                name.lower(): text for own in (container, *container.streams) for name, text in own.metadata.items()
            }
            return RecorderTags(_seconds(container), _start(guano_text(file), tags), _originated(tags))
    except (av.FFmpegError, AudioError, OSError, ValueError):
        return RecorderTags(0)


def utc_offset(text: str) -> timezone:
    """From Z, -4, +0530 or +05:30. Raises ValueError for anything else."""
    found = _OFFSET.fullmatch("+0" if text == "Z" else text)
    if found is None:
        raise ValueError(text)
    offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
    return timezone(-offset if found["sign"] == "-" else offset)


def _seconds(container: av.container.InputContainer) -> float:
    if container.duration and container.format.name.startswith(_STATED_LENGTH_FORMATS):
        return max(container.duration, 0) / av.time_base
    for stream in audio_streams(container):
        return sum(packet.duration or 0 for packet in container.demux(stream)) * float(stream.time_base or 0)
    return 0


def _start(guano: str, tags: dict[str, str]) -> datetime | None:
    """A file that was converted to FLAC may have kept either in a tag."""
    text = "\n".join(tags.values())
    with suppress(ValueError):
        if found := _GUANO.search(guano or (text if "GUANO" in text else "")):
            zone = utc_offset(found["zone"]) if found["zone"] else None
            return datetime.fromisoformat(found["time"]).replace(tzinfo=zone)
    with suppress(ValueError):
        if found := _AUDIOMOTH.search(text):
            time = datetime.strptime(f"{found['date']} {found['time']}", "%d/%m/%Y %H:%M:%S")
            return time.replace(tzinfo=utc_offset(found["zone"] or "Z"))
    return None


def _originated(tags: dict[str, str]) -> datetime | None:
    """FFmpeg gives the date and the time as two tags. The standard allows several separators in each."""
    numbers = re.findall("[0-9]+", f"{tags.get('date', '')} {tags.get('creation_time', '')}")
    if len(numbers) == 6 and len(numbers[0]) == 4 and len(tags.get("creation_time", "")) == 8:
        with suppress(ValueError):
            return datetime.strptime(" ".join(numbers), "%Y %m %d %H %M %S")
    return None
