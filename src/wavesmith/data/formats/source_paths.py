"""The column `source_path` of our tables, which finds a row's audio wherever the table lies.

It is the file's absolute path, and then any media fragment: `#t=5,8`, `#t=5,`, `#channel=1` or `#t=5,8&channel=1`.
"""

import os
import re
from pathlib import Path

from wavesmith.audio.decode import AudioFile
from wavesmith.data.accents import as_spelled_on_disk
from wavesmith.data.recording import Recording

SOURCE_PATH = "source_path"
UNSURE = "unsure"
"""In a table of ours, the label of a row that the model would not judge."""

_SECONDS = r"[0-9]+(?:\.[0-9]+)?"
_FRAGMENT = re.compile(rf"#(?:t=(?P<start>{_SECONDS}),(?P<end>{_SECONDS})?)?(?:&?channel=(?P<channel>[0-9]+))?\Z")
_ID_SUFFIX = re.compile(rf"(?:#(?P<start>{_SECONDS})-(?P<end>{_SECONDS})?)?(?:#channel[0-9]+)?\Z")


def source_path_of(recording: Recording, with_span: bool = True) -> str:
    """A table with its own start and end, in the whole file's seconds, leaves the span out."""
    path = str(Path(recording.path).absolute())
    fields = []
    if with_span and recording.is_segment:
        rate = max(AudioFile(Path(path)).header().rate, 1) if recording.in_samples else 1
        end = "" if recording.end is None else _decimal(recording.end / rate)
        fields.append(f"t={_decimal(recording.start / rate)},{end}")
    if recording.channel is not None:
        fields.append(f"channel={recording.channel}")
    # Only the last fragment is read, so an empty one protects a file name that ends like one.
    if fields or _FRAGMENT.search(path):
        return f"{path}#{'&'.join(fields)}"
    return path


def recording_at(source_path: str) -> Recording:
    """Its id is the text itself."""
    fragment = _FRAGMENT.search(source_path)
    if fragment is None:
        return Recording(source_path, source_path)
    return Recording(
        source_path,
        source_path[: fragment.start()],
        start=float(fragment["start"] or 0),
        end=float(fragment["end"]) if fragment["end"] else None,
        channel=int(fragment["channel"]) if fragment["channel"] else None,
    )


def located(source_path: str, name: str, table: Path) -> Recording:
    """If the file has moved, the row's `path` is tried from the table's folder."""
    recording = recording_at(source_path)
    if _is_file(recording.path):
        return recording
    name = name.replace("\\", "/")
    paths = (as_spelled_on_disk(str(table.parent.resolve() / path)) for path in (name, _ID_SUFFIX.sub("", name)))
    return recording._replace(path=next(filter(_is_file, paths), recording.path))


def file_id(name: str) -> str:
    """A recording's id without the marks of its segment and channel."""
    return _ID_SUFFIX.sub("", name.replace("\\", "/"))


def span_in_id(name: str) -> tuple[float, float] | None:
    """The segment that an id such as `a.wav#5-8` stands for."""
    suffix = _ID_SUFFIX.search(name)
    return (float(suffix["start"]), float(suffix["end"] or "inf")) if suffix and suffix["start"] else None


def _is_file(path: str) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (takes any text, and is faster)


def _decimal(seconds: float) -> str:
    return f"{seconds:.9f}".rstrip("0").removesuffix(".")
