"""The column `source_path` of our tables, which finds a row's audio wherever the table lies.

It is the file's absolute path, and then any media fragment: `#t=5,8`, `#t=5,`, `#channel=1` or `#t=5,8&channel=1`.
"""

import re
from pathlib import Path

from wavesmith.audio.decode import AudioFile
from wavesmith.data.recording import Recording

SOURCE_PATH = "source_path"

_SECONDS = r"[0-9]+(?:\.[0-9]+)?"
_FRAGMENT = re.compile(rf"#(?:t=(?P<start>{_SECONDS}),(?P<end>{_SECONDS})?)?(?:&?channel=(?P<channel>[0-9]+))?\Z")


def source_path_of(recording: Recording, with_span: bool = True) -> str:
    """A table with its own start and end, in the whole file's seconds, leaves the span out."""
    path = str(Path(recording.path).absolute())
    fields = []
    if with_span and recording.is_segment:
        rate = AudioFile(Path(path)).header().rate if recording.in_samples else 1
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


def _decimal(seconds: float) -> str:
    return f"{seconds:.9f}".rstrip("0").removesuffix(".")
