"""Where and when the recordings were made: the group of each moment, and the hours recorded in each group."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from wavesmith.apps.summary.clock import Clock
from wavesmith.apps.summary.options import ClockOptions
from wavesmith.audio.recorder_tags import RecorderTags, read_tags
from wavesmith.console import tracked
from wavesmith.data.coverage import Coverage, given_folder
from wavesmith.data.formats.heard import Heard
from wavesmith.data.formats.source_paths import file_id
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice
from wavesmith.options import as_flag, only

Group = tuple[str | int, ...]
"""A value for each column of --by."""
Span = tuple[float, float]

_TIMES = {"month", "date", "hour"}


class Effort:
    def __init__(self, coverage: Coverage, by: Sequence[str], options: ClockOptions) -> None:
        files = coverage.files()
        has_times = not _TIMES.isdisjoint(by)
        if not has_times and (unused := only(ClockOptions, options)):
            raise WavesmithError(f"{as_flag(min(unused))} applies only with --by month, date or hour.")
        tags = dict.fromkeys(files, RecorderTags(0))
        for path, parts in tracked(files.items(), "Recordings", len(files)):
            if has_times or not all(part.span for part in parts):
                tags[path] = read_tags(Path(path), parts[0].rate)
        self.warnings: list[Notice] = []
        self.clock = Clock(tags, "hour" in by, options) if has_times and files else None
        self.names = _names({path: parts[0] for path, parts in files.items()})
        self._spans = {path: merged(_spans(parts, tags[path].seconds)) for path, parts in files.items()}
        self.is_known = coverage.is_whole
        """Whether the hours are known."""
        if gone := [self.names[path] for path, spans in self._spans.items() if not spans]:
            self.is_known = False
            text = f"{some_of(gone, 3)}: cannot be read, so the hours are unknown. If it has moved, give --recordings."
            self.warnings.append(Notice("hours", text))
        self.warnings += self.clock.warnings if self.clock else []

    def group_at(self, by: Sequence[str], path: str, seconds: float) -> Group:
        """A time at the very end of a recording belongs to its last hour."""
        if self._spans[path]:
            seconds = min(seconds, self._spans[path][-1][1] - 1e-3)
        return self._group(by, path, self.clock.at(path, seconds) if self.clock else None)

    def shared_out(self, by: Sequence[str], path: str, spans: Iterable[Span]) -> Iterator[tuple[Group, float]]:
        """The seconds of these stretches in each group. Where they overlap, that time counts once."""
        for start, end in merged(spans):
            for time, seconds in self.clock.hours(path, start, end) if self.clock else [(None, end - start)]:
                yield self._group(by, path, time), seconds

    def seconds(self, by: Sequence[str]) -> dict[Group, float]:
        totals: dict[Group, float] = defaultdict(float)
        for path, spans in self._spans.items():
            for group, seconds in self.shared_out(by, path, spans):
                totals[group] += seconds
        return totals

    def _group(self, by: Sequence[str], path: str, time: datetime | None) -> Group:
        name = self.names[path]
        folder = name.rpartition("/")[0] or "."
        values: dict[str, str | int] = {"site": folder.partition("/")[0], "folder": folder, "recording": name}
        if time:
            date = time.date().isoformat()
            values |= {"month": date[:7], "date": date, "hour": time.hour}
        return tuple(values.get(column, "") for column in by)


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans, key=tuple):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        elif end > start:
            joined.append((start, end))
    return joined


def _spans(parts: list[Heard], seconds: float) -> Iterator[Span]:
    for part in parts:
        recording = part.recording
        yield part.span or (recording.start, min(recording.end or seconds, seconds))


def _names(files: dict[str, Heard]) -> dict[str, str]:
    """Each file's id. Where several folders were given, it is led by the folder, which is often the site."""
    folders = {path: given_folder(part.recording) for path, part in files.items()}
    ids = {path: file_id(part.path) for path, part in files.items()}
    # A link's id says nothing of where its file lies.
    inside = {
        path: own for path, own in folders.items() if Path(ids[path]).is_absolute() or own / ids[path] == Path(path)
    }
    if len({folder.anchor for folder in inside.values()}) != 1:
        return ids
    top = os.path.commonpath(list(set(inside.values())))
    return ids | {path: Path(path).relative_to(top).as_posix() for path in inside}
