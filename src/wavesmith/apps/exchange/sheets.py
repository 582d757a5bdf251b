"""What one label file says of one audio file."""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from wavesmith.data.accents import composed
from wavesmith.data.formats.heard import Heard
from wavesmith.data.formats.source_paths import source_path_of
from wavesmith.data.recording import Recording

TEXT = "text"
"""The column for what is said in a turn."""
EVENTS_TIER = "events"
SPEECH = "speech"
"""The text of a turn with no transcript, in Praat, where an interval with no text is a gap."""

_NAMES_OF_PEOPLE = ("speaker", "name")
_UNWRITABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""XML cannot hold these."""


class Mark(NamedTuple):
    """An event or a turn, with the other cells of its row."""

    start: float
    end: float
    label: str
    score: float | None = None
    channel: int | None = None
    cells: Mapping[str, str] = MappingProxyType({})

    def row(self, columns: Sequence[str]) -> list[object]:
        own: dict[str, object] = {"start": self.start, "end": self.end}
        label = next((name for name in columns if name in ("label", *_NAMES_OF_PEOPLE)), "")
        score = next((name for name in columns if name in ("confidence", "score")), "")
        own |= {label: self.label, score: self.score}
        return [own.get(name, self.cells.get(name, "")) for name in columns]

    def source_in(self, recording: Recording) -> str:
        channel = recording.channel if self.channel is None else self.channel
        return source_path_of(recording._replace(channel=channel), with_span=False)


class Sheet(NamedTuple):
    name: str
    """Its label files' path in the output folder, without their ending."""
    parts: list[Heard]
    """The segments and channels of the file that were analysed."""
    marks: list[Mark]
    highest_hz: float = 0
    """The top of a box in Raven. 0 is half the file's sample rate."""
    transcript: Any = None
    """As Whisper's JSON, with the speakers added."""

    def as_json(self) -> list[Any]:
        return [self.name, self.parts, [[*mark[:-1], dict(mark.cells)] for mark in self.marks], self.highest_hz]

    @classmethod
    def from_json(cls, line: list[Any]) -> "Sheet":
        name, parts, marks, highest_hz = line
        return cls(name, list(map(Heard._make, parts)), list(map(Mark._make, marks)), highest_hz)


def has_turns(columns: Sequence[str]) -> bool:
    """Whether a table with these columns has speakers, and not classes."""
    return next((name for name in columns if name in ("label", *_NAMES_OF_PEOPLE)), "") in _NAMES_OF_PEOPLE


def written_label(label: str, is_speaker: bool) -> str:
    """Every tool can show this, on one line."""
    return " ".join(writable(label).split()) or ("unknown" if is_speaker else "event")


def writable(text: str) -> str:
    return composed(_UNWRITABLE.sub(" ", text))
