"""What diarization gives."""

from dataclasses import dataclass

from wavesmith.notices import Notice
from wavesmith.timed import Annotation


@dataclass(frozen=True)
class Speaker:
    label: str
    """As in the turns: the gallery's name, or else speaker1, speaker2 and so on, in order of first speech."""
    seconds: float
    """For how long they speak."""
    share: float
    """Of all the speakers' seconds together."""
    name: str | None = None
    """None without a gallery, and for someone who is not in it."""
    score: float | None = None
    """The gallery's score for its nearest person."""
    channel: int | None = None
    """Counted from 0, if the channels were taken apart."""


@dataclass(frozen=True)
class Diarization:
    turns: tuple[Annotation, ...]
    """In order of their starts."""
    speakers: tuple[Speaker, ...]
    """Who was heard, and for how long."""
    start: float
    """Where the stretch that was heard starts in the file: 0, unless a manifest named a part."""
    end: float
    """Where that stretch ends."""
    warnings: tuple[Notice, ...] = ()
