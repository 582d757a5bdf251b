"""A manifest's column of channels."""

from collections import Counter
from itertools import islice
from pathlib import Path

from wavesmith.audio.decode import AudioFile
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError

FIRST_CHANNEL = {"channel_from_0": 0, "channel_from_1": 1, "channel": None}
"""By the column's name."""

_WORDS = {"left": 0, "l": 0, "right": 1, "r": 1}
_FILES_TRIED = 20


def is_channel(cell: str) -> bool:
    return is_numbered(cell) or cell.lower() in _WORDS


def is_numbered(cell: str) -> bool:
    return cell.removesuffix(".0").isdecimal()


def parse_channel(cell: str, column: str, where: str) -> int | None:
    if not cell:
        return None
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    first = FIRST_CHANNEL[column] or 0
    if not is_numbered(cell) or float(cell) < first:
        raise WavesmithError(f"{where}: {cell!r} is not a channel. Write a number from {first}, left or right.")
    return int(float(cell)) - first


def first_channel(recordings: list[Recording], manifest: Path) -> int:
    """Whether plain numbers count from 0 or from 1. Only one of the two may fit the rows and their files."""
    numbers = {recording.channel or 0 for recording in recordings}
    if 0 in numbers:
        return 0
    paths = dict.fromkeys(recording.path for recording in recordings if recording.channel == max(numbers))
    counts = {AudioFile(Path(path)).header().channels for path in islice(paths, _FILES_TRIED)} - {0, 1}
    if max(numbers) in counts:
        return 1
    if any(count > max(numbers) for count in counts):
        raise WavesmithError(
            f"{manifest}: channel {min(numbers)} may be counted from 0 or from 1. "
            "Name the column channel_from_0 or channel_from_1, or write left and right."
        )
    return 0


def with_channel_ids(recordings: list[Recording]) -> list[Recording]:
    """Rows that differ only in their channel get ids that say so."""
    channels = Counter(name for name, _ in {(recording.id, recording.channel) for recording in recordings})
    return [
        r._replace(id=f"{r.id}#channel{r.channel}") if r.channel is not None and channels[r.id] > 1 else r
        for r in recordings
    ]
