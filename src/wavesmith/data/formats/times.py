"""Times as people write them, in cells and in column names."""

import math
import re

from wavesmith.data.accents import narrow
from wavesmith.errors import WavesmithError

SAMPLES = "samples"
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), "ms"),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), "min"),
    **dict.fromkeys(("sample", "samples"), SAMPLES),
    **dict.fromkeys(("mm:ss", "hh:mm:ss", "h:mm:ss", "m:ss", "hms"), "s"),
}
_SECONDS_IN = {"s": 1.0, "ms": 1e-3, "min": 60.0, SAMPLES: 1.0}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?"
_GROUPED = re.compile(r"(?P<whole>[0-9]{1,3}(?:(?P<mark>[.,\s'])[0-9]{3})+)(?!(?P=mark))[.,](?P<fraction>[0-9]+)")
"""Thousands are told from a fraction only where one follows them, after another mark."""
_CLOCK = re.compile(rf"(?:([0-9]+):)?([0-9]+):({_NUMBER})")
_WITH_UNIT = re.compile(rf"({_NUMBER})\s*([a-z]+)")
_NAME_WITH_UNIT = re.compile(r"(.+?)(?:_in)?[_(\[/]+([a-z:]+)[)\]]?")


def split_unit(column: str) -> tuple[str, str | None]:
    """`start_(ms)` gives `start` and `ms`."""
    named = _NAME_WITH_UNIT.fullmatch(column)
    if named and named[2] in _UNITS:
        return named[1], _UNITS[named[2]]
    return column, None


def parse_time(text: str, where: str, unit: str | None = None) -> float:
    """In seconds, or in samples if that is the column's unit."""
    value = time_or_nan(text, unit)
    if not 0 <= value < math.inf:
        raise WavesmithError(f"{where}: {text!r} is not a time. Write seconds, such as 1.5, or a clock time: 1:02.5.")
    return value


def time_or_nan(text: str, unit: str | None = None) -> float:
    written = narrow(text)
    text = written.replace(",", ".")
    try:
        return float(text) * _SECONDS_IN[unit or "s"]
    except ValueError:
        if grouped := _GROUPED.fullmatch(written):
            return time_or_nan(re.sub(r"[^0-9]", "", grouped["whole"]) + "." + grouped["fraction"], unit)
        if unit == SAMPLES:
            return math.nan
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        return 3600 * int(hours) + 60 * int(minutes) + float(seconds)
    stated = _WITH_UNIT.fullmatch(text.lower())
    if stated and _UNITS.get(stated[2], SAMPLES) != SAMPLES:
        return float(stated[1]) * _SECONDS_IN[_UNITS[stated[2]]]
    return math.nan
