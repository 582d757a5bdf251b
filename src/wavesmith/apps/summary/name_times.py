"""The date and time in a recording's name."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import PurePath
from typing import NamedTuple

from wavesmith.audio.recorder_tags import utc_offset
from wavesmith.errors import WavesmithError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?<![a-z])(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])"
_FIELD = rf"(?:[0-9]{{1,2}}|{_MONTH})"
_DATES = (
    rf"[0-9]{{4}}(?P<mark>[-_./ ]){_FIELD}(?P=mark)[0-9]{{1,2}}",
    rf"{_FIELD}(?P<mark>[-_./ ]){_FIELD},?(?P=mark)[0-9]{{4}}",
    rf"[0-9]{{1,2}}{_MONTH}[0-9]{{4}}",
    r"[0-9]{8}",
    rf"{_FIELD}(?P<mark>[-_.]){_FIELD}(?P=mark)[0-9]{{2}}",
    r"[0-9]{6}",
)
"""Those with the whole year come first."""
_TIME = (
    r"(?:[-_T$ ,./(]{0,3}|\s[a-zà]{1,4}(?:\s[a-z]{1,3})?\s)"
    r"(?:(?P<digits>[0-9]{6})(?:[0-9]{3})?|(?<=T)(?P<short>[0-9]{4})"
    r"|(?<![0-9])(?P<hour>[0-9]{1,2})(?P<colon>[-_.:h ])(?P<minute>[0-9]{2})(?:(?:(?P=colon)|m)(?P<second>[0-9]{2}))?)"
    r"(?![0-9])(?:\s?(?P<half>[ap])\.?m(?![a-z]))?"
    r"(?:(?P<utc>Z|[_ ]?(?:UTC|GMT)(?![-+]))(?![a-z0-9])"
    r"|(?P<zone>(?:[_ ]?(?:UTC|GMT)|[(_](?=[-+][0-9]{4})|(?=\+[0-9]{2}))[-+][0-9:]{1,5}))?"
)
"""Four digits after a date may be a serial number, so they are a time only after ISO's T."""
_WITH_TIME = [re.compile(rf"(?<![0-9])(?P<date>{date}){_TIME}", re.IGNORECASE) for date in _DATES]
_DATE_ALONE = [re.compile(rf"(?<![0-9])(?P<date>{date})(?![0-9])", re.IGNORECASE) for date in _DATES[:-1]]
_SOUNDTRAP = re.compile(r"[0-9]+\.[0-9]{12}(?![0-9])")
_OLD_AUDIOMOTH = re.compile(r"[56][0-9A-F]{7}")
"""Seconds since 1970, in hexadecimal."""
_ZOOM_MEETING = re.compile(r"(?:audio|video|zoom_|audio_only)[0-9]*")
"""Its folder has the time."""
_FORMAT_FIELDS = {"%Y": "[0-9]{4}", "%j": "[0-9]{3}", "%b": "[A-Za-z]{3}", "%B": "[A-Za-z]+", "%p": "[AaPp][Mm]"}
_FORMAT_FIELDS |= {"%s": "[0-9]{10}", "%z": "(?:Z|[-+][0-9:]{4,5})", "%f": "[0-9]{1,6}", "%%": "%"}
_FORMAT_FIELDS |= dict.fromkeys(("%y", "%m", "%d", "%H", "%I", "%M", "%S"), "[0-9]{1,2}")


class NamedTime(NamedTuple):
    start: datetime
    has_hour: bool = True


class AmbiguousDate(WavesmithError):
    """A name whose date could be read in two ways."""


def time_in_name(path: PurePath, order: str | None = None) -> NamedTime | None:
    """A folder may give the date. Its time would be the same for all its files, so that is not used."""
    name = path.stem
    if _SOUNDTRAP.match(name):
        name = "20" + name.split(".")[1]
    elif _OLD_AUDIOMOTH.fullmatch(name) and not name.isdecimal():
        return NamedTime(datetime.fromtimestamp(int(name, 16), UTC))
    elif _ZOOM_MEETING.fullmatch(name):
        name = path.parent.name
    nested = "/".join([*path.parent.parts[-3:], name])
    searches = [(name, _WITH_TIME), (nested, _WITH_TIME), (name, _DATE_ALONE)]
    for text, patterns in searches:
        for found in (found for pattern in patterns for found in _overlapping(pattern, text)):
            if found.end() > len(text) - len(name) and (readings := _readings(found, order)):
                if len(readings) > 1:
                    dates = " or ".join(f"{reading.start:%d %B %Y}" for reading in readings)
                    raise AmbiguousDate(f"{path.name}: its date could be {dates}. Give --date-order ymd, dmy or mdy.")
                return readings[0]
    return None


def time_by_format(path: PurePath, form: str) -> NamedTime | None:
    """`form` is as for `strptime`, and may match any part of the path. %s is seconds since 1970."""
    parts = re.split("(%.)", form)
    fields = set(parts[1::2])
    if fields - _FORMAT_FIELDS.keys() or not fields & {"%Y", "%y", "%s"}:
        raise WavesmithError(f"--name-format {form}: needs a year, and can hold only {' '.join(_FORMAT_FIELDS)}.")
    pattern = re.compile("(?<![0-9])" + "".join(_FORMAT_FIELDS.get(part) or re.escape(part) for part in parts))
    for found in _overlapping(pattern, "/".join(path.parts[-1 - form.count("/") :])):
        with suppress(ValueError, re.error):
            if "%s" in fields:
                return NamedTime(datetime.fromtimestamp(int(re.findall("[0-9]{10}", found[0])[0]), UTC))
            return NamedTime(datetime.strptime(found[0], form), bool(fields & {"%H", "%I"}))
    return None


def _overlapping(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """A serial number may look like the start of a date."""
    matches: list[re.Match[str]] = []
    while found := pattern.search(text, matches[-1].start() + 1 if matches else 0):
        matches.append(found)
    return matches


def _readings(found: re.Match[str], order: str | None) -> list[NamedTime]:
    parts = found.groupdict()
    has_hour = "digits" in parts
    readings = {}
    for own in ("ymd", "dmy", "mdy"):
        with suppress(ValueError):
            date = _date(parts["date"], own)
            readings[own] = NamedTime(_at_time(date, found) if has_hour else date, has_hour)
    # A date that starts with its whole year has only one order.
    if order and not re.match("(?:19|20)[0-9]{2}(?:[^0-9]|[0-9]{4}$)", parts["date"]):
        if readings and order not in readings:
            raise AmbiguousDate(f"{found.string}: {parts['date']} is no date in the --date-order {order}.")
        readings = {order: readings[order]} if order in readings else readings
    distinct = list(dict.fromkeys(readings.values()))
    tomorrow = datetime.now() + timedelta(days=2)
    return [reading for reading in distinct if reading.start.replace(tzinfo=None) < tomorrow] or distinct


def _date(text: str, order: str) -> datetime:
    fields = re.findall("[0-9]+|[a-z]+", text.lower())
    if len(fields) == 1:
        widths = ["{4}" if len(text) == 8 and letter == "y" else "{2}" for letter in order]
        fields = list(re.findall("".join(f"(.{width})" for width in widths), text)[0])
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError(text)
    number = int(year) if len(year) == 4 else 2000 + int(year)
    if not 1900 <= number < 2100:
        raise ValueError(text)
    return datetime(number, int(month) if month.isdecimal() else _MONTHS.index(month[:3]) + 1, int(day))


def _at_time(date: datetime, found: re.Match[str]) -> datetime:
    digits = found["digits"] or found["short"]
    fields = re.findall("..", digits) if digits else found.group("hour", "minute", "second")
    hour, minute, second = (int(field or 0) for field in [*fields, 0][:3])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    zone = None
    # Zoom puts GMT before the date of a cloud recording.
    if found["utc"] or found.string[: found.start()].endswith(("GMT", "UTC")):
        zone = UTC
    elif found["zone"]:
        zone = utc_offset(re.sub("^[^-+]*", "", found["zone"]))
    return date.replace(hour=hour, minute=minute, second=second, tzinfo=zone)
