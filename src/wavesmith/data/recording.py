"""Records that describe audio without loading it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from wavesmith.audio.decode import SAMPLE_RATE, AudioFile
from wavesmith.audio.sensor_rates import stated_rate
from wavesmith.audio.sensors import has_sensor_suffix

Part = Literal["train", "valid", "test"]
LabelRule = Literal["auto", "ignore_case", "keep_case", "as_written"]

LABEL_SEPARATOR = ";"
_CHANNEL_MARK = "\0"


class Recording(NamedTuple):
    """A file, or a segment of one. Unknown text fields are empty."""

    id: str
    path: str
    label: str = ""
    speaker: str = ""
    """Who speaks or, in a task with labels, the group that a split keeps whole."""
    session: str = ""
    start: float = 0.0
    end: float | None = None
    in_samples: bool = False
    """Whether `start` and `end` count the file's own samples. Otherwise they are seconds."""
    channel: int | None = None
    """Counted from 0. None mixes all."""
    part: str = ""
    """train, valid or test, if the data comes divided. Any other name is a part that is used for none of those."""
    cells: tuple[tuple[str, str], ...] = ()
    """Its row of the manifest, by column, where that was asked for."""
    rate: float = 0.0
    """Of a sensor's file, if the user stated it."""
    scale: float = 0.0
    """By which a sensor's samples are multiplied: see AudioFile."""

    @property
    def is_segment(self) -> bool:
        return self.start > 0 or self.end is not None

    @property
    def track(self) -> str:
        """Names what is decoded for it: the file, or one channel of it."""
        if self.rate or self.scale:
            return _CHANNEL_MARK.join(map(str, (self.path, self.channel, self.rate, self.scale)))
        return self.path if self.channel is None else f"{self.path}{_CHANNEL_MARK}{self.channel}"

    def as_read(self, scale: float = 0.0) -> "Recording":
        """A sensor's file with the rate and the scale that another process needs to read it."""
        if not has_sensor_suffix(self.path):
            return self
        return self._replace(rate=self.rate or stated_rate(), scale=scale)

    def span(self, source_rate: int, rate: int = SAMPLE_RATE) -> tuple[int, int | None]:
        """Its first sample and its end, in the track decoded at `rate`."""
        scale = rate / source_rate if self.in_samples else rate
        return round(self.start * scale), None if self.end is None else round(self.end * scale)


def path_of(track: str) -> str:
    return track.partition(_CHANNEL_MARK)[0]


def open_track(track: str, rate: int = SAMPLE_RATE, least_rate: int = 0) -> AudioFile:
    path, _, rest = track.partition(_CHANNEL_MARK)
    channel, *sensor = rest.split(_CHANNEL_MARK)
    file = AudioFile(Path(path), int(channel) if channel.isdecimal() else None, rate, least_rate)
    if sensor:
        file.given_rate, file.scale = map(float, sensor)
    return file


class Problem(NamedTuple):
    """A recording that was left out, and why."""

    id: str
    kind: str
    cause: str
    label: str = ""


@dataclass(frozen=True)
class ReadOptions:
    """How DATA is to be understood."""

    part: Part | Literal["all but test"] | None = None
    """Which part to take of data that comes divided. None takes all."""
    root: str | None = None
    """Where a manifest's relative paths start."""
    label_column: str | None = None
    group_column: str | None = None
    label_columns: tuple[str, ...] = ()
    """A yes-or-no column for each label. The labels of a row are joined by LABEL_SEPARATOR."""
    labels: LabelRule = "ignore_case"
    """Which spellings are one label or name. See `data.labels`."""
    keep_cells: bool = False
    optional_columns: tuple[str | None, ...] = ()
    """Those of these columns that DATA need not have: they were chosen for the data that a model was trained on."""
    plain_folders: bool = False
    """Whether folder names are labels whatever they say, and a metadata file is not read."""
    legacy_split: bool = False
    """Whether to read it as an older run did: with no `split` column, and each channel as a recording of its own."""
    sample_rate: int = SAMPLE_RATE
    """To which it is decoded."""
    least_rate: int = 0
    """Recordings at a lower rate are left out."""
    sensor_scale: float = 0.0
    """By which the samples of sensor files are multiplied. With 0, each file has its own."""


@dataclass(frozen=True)
class Listing:
    """What a folder or manifest says it holds."""

    source: Path
    recordings: list[Recording]
    problems: list[Problem] = field(default_factory=list)
    label_order: list[str] = field(default_factory=list)
    """From label2id.txt or labels.json, if there is one."""
    from_folders: bool = False
    """Whether labels and sessions are the names of folders."""
    warnings: list[str] = field(default_factory=list)


@contextmanager
def collector_paused() -> Iterator[None]:
    """The garbage collector would walk a million new rows, or all of torch as it loads, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
