"""The clock time of each moment of a recording."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from wavesmith.apps.summary.name_times import AmbiguousDate, NamedTime, time_by_format, time_in_name
from wavesmith.apps.summary.options import ClockOptions
from wavesmith.audio.recorder_tags import RecorderTags, utc_offset
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice

_TRIGGERED = re.compile(r"[0-9]{8}_[0-9]{6}T\Z")
"""AudioMoth leaves the silence out of such a file."""
_UNSET_YEAR = 1970
_AGREEING_SECONDS = 60


class Clock:
    """`tags` are by each file's path. A file with no known time has None for every moment."""

    def __init__(self, tags: dict[str, RecorderTags], needs_hour: bool, options: ClockOptions) -> None:
        self._options = options
        self._zone = _zone("--time-zone", options.get("time_zone"))
        self._doubts: dict[str, list[str]] = defaultdict(list)
        found = {path: self._start_of(Path(path), own) for path, own in tags.items()}
        usable = {path: own for path, own in found.items() if own and (own.has_hour or not needs_hour)}
        self._days = {path: own.start for path, own in usable.items() if not own.has_hour}
        self._starts = {path: own.start for path, own in usable.items() if own.has_hour}
        if unknown := [Path(path).name for path in tags if path not in usable]:
            wanted = "date and time" if needs_hour else "date"
            causes = " ".join(f"{some_of(names, 3)}: {cause}" for cause, names in self._doubts.items())
            if not usable:
                raise WavesmithError(
                    f"No {wanted} was found in the names or the metadata of {some_of(unknown, 3)}. "
                    f"Give --name-format, or count --by folder. {causes}".strip()
                )
            self._doubts[f"no {wanted} was found, so those columns are blank."] = unknown
        self._settle_zones(_zone("--recorder-zone", options.get("recorder_zone")))

    @property
    def warnings(self) -> list[Notice]:
        return [Notice("clock", f"{some_of(names, 3)}: {cause}") for cause, names in self._doubts.items()]

    @property
    def zone_name(self) -> str:
        zones = {str(self._zone or start.tzinfo or "") for start in self._starts.values()}
        return zones.pop() if len(zones) == 1 and "" not in zones else "as on the recorders' clocks"

    def at(self, path: str, seconds: float) -> datetime | None:
        if path not in self._starts:
            return self._days.get(path)
        start = self._starts[path]
        if start.tzinfo is None:
            return start + timedelta(seconds=seconds)
        # Counted in UTC, so that a change to or from summer time falls where it should.
        return (start.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(self._zone or start.tzinfo)

    def hours(self, path: str, start: float, end: float) -> Iterator[tuple[datetime | None, float]]:
        """The stretch, divided where each hour begins: the time and the seconds of each piece."""
        while start < end - 1e-6:
            time = self.at(path, start)
            seconds = end - start
            if time and path in self._starts:
                seconds = min(seconds, 3600 - 60 * time.minute - time.second - time.microsecond / 1e6)
            yield time, seconds
            start += seconds

    def _start_of(self, path: Path, tags: RecorderTags) -> NamedTime | None:
        if _TRIGGERED.search(path.stem):
            self._doubts["has had its silences cut out. Expand it with AudioMoth's app."].append(path.name)
            return None
        found = self._stated(path, tags)
        if found and found.start.year == _UNSET_YEAR:
            self._doubts["its recorder's clock was never set."].append(path.name)
            return None
        return found

    def _stated(self, path: Path, tags: RecorderTags) -> NamedTime | None:
        if form := self._options.get("name_format"):
            return time_by_format(path, form)
        tagged = tags.start or tags.originated
        try:
            named = time_in_name(path, self._options.get("date_order"))
        except AmbiguousDate:
            if tagged is None:
                raise
            named = None
        if not (named and named.has_hour):
            return NamedTime(tagged) if tagged else named
        if tags.start is None:
            return named
        apart = tags.start.replace(tzinfo=None) - named.start.replace(tzinfo=None)
        if abs(apart.total_seconds()) > _AGREEING_SECONDS:
            cause = "its name and its metadata give different times. The metadata was used; --name-format uses names."
            self._doubts[cause].append(path.name)
        return NamedTime(tags.start)

    def _settle_zones(self, recorder_zone: tzinfo | None) -> None:
        unstated = [path for path, start in self._starts.items() if start.tzinfo is None]
        names = [Path(path).name for path in unstated]
        if recorder_zone:
            self._starts |= {path: self._starts[path].replace(tzinfo=recorder_zone) for path in unstated}
        elif unstated and self._zone:
            raise WavesmithError(
                f"--time-zone: {some_of(names, 3)} state no zone of their own. Give --recorder-zone too: AudioMoths "
                "usually keep UTC, and most other recorders keep local time."
            )
        zones = {str(start.tzinfo) for start in self._starts.values() if start.tzinfo}
        if len(zones) > 1 and not self._zone:
            raise WavesmithError(
                f"The recordings' clocks are in different time zones ({some_of(sorted(zones))}). "
                "Give --time-zone, in which to count them all."
            )
        if zones and unstated and not recorder_zone:
            cause = (
                f"no time zone is stated, and {zones.pop()} was assumed, as for the others. --recorder-zone sets it."
            )
            self._doubts[cause] = names


def _zone(flag: str, name: str | None) -> tzinfo | None:
    if not name:
        return None
    offset = re.fullmatch(r"(?:UTC|GMT)?([-+].*)?", name, re.IGNORECASE)
    try:
        return utc_offset(offset[1] or "Z") if offset else ZoneInfo(name)
    except (ValueError, LookupError, OSError) as error:
        raise WavesmithError(f"{flag} {name}: is not a known zone. Write it as Europe/Madrid, UTC or UTC-5.") from error
