"""The sample rate of a sensor's file, which the user, a title or a column of times must state."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from wavesmith.audio.sensor_tables import Column

_STATED_RATE = ContextVar("stated_rate", default=0.0)
_AGREEMENT = 0.01
_JITTER_STEPS = 3
_DRIFT_SHARE = 0.005
"""Of a file's length. Times that stray further from an even pace, and by more than jitter, have a gap."""
_LONGEST_STEP = 0.021
"""In seconds, at the lowest rate. Times with no unit and longer steps count something smaller than seconds."""
_IN_TITLE = re.compile(
    r"(?:sampl[a-z]*[ _-]?(?:rate|freq[a-z]*)|data[ _]?rate|\bodr|\bfs|\bsr|^\W*rate)(?![a-z])"
    r"[\W_]*?(?P<before>k?hz|k?s/s|k?sps)?[\W_]*?(?P<number>[0-9][0-9.,]*(?:e\+?[0-9]+)?)[\s,;\"]*(?P<after>[a-z/]*)"
)
_RATE_UNITS = {"": 1, "hz": 1, "s/s": 1, "sps": 1, "khz": 1000, "ks/s": 1000, "ksps": 1000}
_TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "micros", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanosecond", "nanoseconds"), 1e-9),
}
_TIME_WORDS = {"t", "ts", "time", "times", "timestamp", "datetime", "elapsed", "epoch", "zeit", "temps", "tiempo"}
_UNIX_SECONDS = (9e8, 5e9)


@contextmanager
def rate_stated(rate: float | None) -> Iterator[None]:
    """Within this, sensor files have this rate, as `--rate` says. Work for other processes carries it in Recording."""
    token = _STATED_RATE.set(float(rate or _STATED_RATE.get()))
    try:
        yield
    finally:
        _STATED_RATE.reset(token)


def stated_rate() -> float:
    """0 if there is none."""
    return _STATED_RATE.get()


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


def is_time(column: Column) -> bool:
    words = words_of(column.name)
    is_named = not _TIME_WORDS.isdisjoint(words) or (len(words) == 1 and words[0] in _TIME_UNITS)
    # A logger may call its temperature T, or its signal x(t).
    return column.is_clock or (is_named and bool(np.mean(np.diff(column.values) >= 0) > 0.9))


def settled_rate(given: float, title: list[str], times: list[Column]) -> float:
    """In Hz. Raises ValueError if nothing states it, or if two statements disagree."""
    stated = {"the rate that was given is": given, "its title says": rate_in_title(title)}
    stated = {source: rate for source, rate in stated.items() if rate}
    timed = [found for column in times if (found := _rate_of_times(column))]
    doubt = 0.0
    if timed:
        rate, doubt = min(timed, key=lambda found: found[1])
        if stated or doubt <= _AGREEMENT:
            stated["its times show"] = rate
    if not stated:
        cause = "its times have no unit, or are too coarse to show its" if times else "states no"
        raise ValueError(
            f"{cause} sample rate. Give --rate in Hz, a sample_rate column in a manifest, or a column such as time_s"
        )
    (source, rate), *others = stated.items()
    for other, its_rate in others:
        if abs(its_rate / rate - 1) > _AGREEMENT + doubt:
            raise ValueError(f"{source} {rate:g} Hz, but {other} {its_rate:g} Hz. Correct one of them")
    return rate


def rate_in_title(title: list[str]) -> float:
    """0 if no line states one."""
    for line in title:
        found = _IN_TITLE.search(line.lower())
        if not found or (unit := found["before"] or found["after"]) not in _RATE_UNITS:
            continue
        number = found["number"].rstrip(".,")
        is_grouped = re.fullmatch(r"[0-9]{1,3}[.,][0-9]{3}", number)
        # 12,800 Hz is no rate of 12.8 Hz, which is under the lowest.
        if is_grouped and _RATE_UNITS[unit] == 1 and float(number.replace(",", ".")) < 50:
            number = re.sub("[.,]", "", number)
        if re.fullmatch(r"[0-9]+(?:[.,][0-9]+)?(?:e\+?[0-9]+)?", number):
            return float(number.replace(",", ".")) * _RATE_UNITS[unit]
    return 0.0


def _rate_of_times(column: Column) -> tuple[float, float] | None:
    """The rate, and the share by which it may be off. None if the unit is unknown. A gap raises ValueError."""
    times = column.values - column.values[0]
    steps = np.diff(times)
    if (steps < 0).any():
        raise ValueError(f"its times run backwards after sample {np.argmax(steps < 0) + 1:,}. Split the file there")
    if not times[-1]:
        return None
    step = times[-1] / len(steps)
    tick = float(np.median(steps[steps > 0]))
    stray = np.abs(times - step * np.arange(len(times))).max()
    if stray > max(_JITTER_STEPS * step, 1.5 * tick, _DRIFT_SHARE * times[-1]):
        raise ValueError(
            f"its times are uneven, with the longest gap after sample {np.argmax(steps) + 1:,}. "
            "Split the file at its gaps, or resample it evenly"
        )
    unit = _unit_of(column, step)
    if unit is None:
        return None
    rate = 1 / (step * unit)
    doubt = 2 * stray / times[-1] + 1e-6
    # Rounded times blur the rate, so the roundest number that they allow is taken.
    allowed = (round(rate, digits) for digits in range(-2, 4))
    return float(next((near for near in allowed if abs(near / rate - 1) <= min(doubt, _AGREEMENT)), rate)), doubt


def _unit_of(column: Column, step: float) -> float | None:
    """In seconds."""
    if column.is_clock:
        return 1.0
    if named := [_TIME_UNITS[word] for word in words_of(column.name) if word in _TIME_UNITS]:
        return named[-1]
    for unit in (1.0, 1e-3, 1e-6, 1e-9):
        is_unix_time = _UNIX_SECONDS[0] < column.values[0] * unit < _UNIX_SECONDS[1]
        if is_unix_time and step * unit <= _LONGEST_STEP:
            return unit
    return 1.0 if step <= _LONGEST_STEP else None
