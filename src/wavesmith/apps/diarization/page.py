"""One page, with its sound inside it, on which the turns can be seen and heard."""

from dataclasses import dataclass, field
from functools import partial

from markupsafe import Markup

from wavesmith.apps.diarization.channels import mixed, taped_channels
from wavesmith.apps.diarization.results import Diarization
from wavesmith.audio.clips import Clip
from wavesmith.audio.crosstalk import MOST_CHANNELS_EXAMINED
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.reports.rendering import render
from wavesmith.reports.viewer import Sound, long_sound, viewer_of

MAX_SOUND_HOURS = 12
"""About 250 MB of page."""
_COLUMNS_A_SECOND = 25
_LEAST_COLUMNS = 600


@dataclass
class Page:
    results: dict[str, Diarization] = field(default_factory=dict)
    viewers: dict[str, Markup] = field(default_factory=dict)
    silent: set[str] = field(default_factory=set)
    """The recordings for whose sound there was no room."""
    seconds: float = 0.0

    def add(self, name: str, found: Diarization, clip: Clip) -> None:
        self.results[name] = found
        length = found.end - found.start
        if self.seconds + length <= MAX_SOUND_HOURS * 3600:
            self.seconds += length
            blocks = partial(mixed, taped_channels(clip, MOST_CHANNELS_EXAMINED))
            columns = max(round(length * _COLUMNS_A_SECOND), _LEAST_COLUMNS)
            sound = long_sound(blocks, SAMPLE_RATE, found.start, columns, rows=64)
        else:
            self.silent.add(name)
            sound = Sound(start=found.start, end=found.end, picture="", top_hz=0, audio="", slowing=1)
        labels = [speaker.label for speaker in found.speakers]
        lanes = {label: [turn[:3] for turn in found.turns if turn.speaker == label] for label in labels}
        self.viewers[name] = viewer_of(sound, lanes, labels)

    def html(self, warnings: list[str]) -> str:
        return render(
            "page",
            "diarization.html",
            results=self.results,
            viewers=self.viewers,
            silent=self.silent,
            warnings=warnings,
            clock=clock,
            most_hours=MAX_SOUND_HOURS,
        )


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{tenths / 10:04.1f}" if hours else f"{minutes}:{tenths / 10:04.1f}"
