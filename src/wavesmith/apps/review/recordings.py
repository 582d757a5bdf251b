"""The recordings that a table names. Nothing else can be asked for, since a page knows them only by its rows."""

import threading
from collections import OrderedDict
from pathlib import Path

from wavesmith.audio.excerpts import Excerpts
from wavesmith.data.recording import Recording
from wavesmith.errors import AudioError
from wavesmith.reports.playback import slowing_at
from wavesmith.reports.viewer import Sound, short_sound

# These are seconds as they are heard, so ultrasound gets a tenth of each.
_LEAST_CONTEXT = 0.75
_MOST_CONTEXT = 3.0
_MOST_SECONDS = 30.0
_COLUMNS = 1200
_OPEN_FILES = 8


class Excerpt(Sound):
    seconds: float
    """The length of its file, or 0 if that is not known."""


class Recordings:
    def __init__(self, sensor_rate: float) -> None:
        self._sensor_rate = sensor_rate
        self._lock = threading.Lock()
        self._open: OrderedDict[str, Excerpts] = OrderedDict()

    def excerpt(self, row: Recording, window: tuple[float, float] | None) -> Excerpt:
        """The row with some context or, given a window, that part of its file."""
        with self._lock:
            try:
                file = self._opened(row)
                start, end = _window(row, window, file)
                samples = file.between(start, end)
            except AudioError as error:
                raise AudioError(row.path, error.kind, error.cause) from None
        if not len(samples):
            raise AudioError(row.path, "short", f"ends before {start:g} s, so it is not the file that the table names")
        first, last = (max(0, round((time - start) * file.rate)) for time in (row.start, row.end or end))
        sound = short_sound(samples, file.rate, start, _COLUMNS, focus=slice(first, last))
        return Excerpt(**sound, seconds=file.seconds)

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1].close()

    def _opened(self, row: Recording) -> Excerpts:
        if row.track not in self._open:
            self._open[row.track] = Excerpts(Path(row.path), row.channel, self._sensor_rate)
        self._open.move_to_end(row.track)
        if len(self._open) > _OPEN_FILES:
            self._open.popitem(last=False)[1].close()
        return self._open[row.track]


def _window(row: Recording, asked: tuple[float, float] | None, file: Excerpts) -> tuple[float, float]:
    scale = 1 / slowing_at(file.rate)
    most = _MOST_SECONDS * scale
    if asked:
        start, end = asked
    elif row.end is None:
        start = row.start
        end = start + most
    else:
        context = min(max((row.end - row.start) / 2, _LEAST_CONTEXT * scale), _MOST_CONTEXT * scale)
        start = row.start - context
        end = row.end + context
    start = max(start, 0)
    return start, min(end, start + most)
