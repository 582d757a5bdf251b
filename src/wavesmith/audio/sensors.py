"""A vibration sensor's samples, from a .npy file or from text, in whatever unit the sensor uses."""

import csv
import io
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import webencodings

from wavesmith.audio.sensor_rates import is_time, settled_rate, words_of
from wavesmith.audio.sensor_tables import FEWEST_ROWS, HEAD_BYTES, Column, Layout, find_layout, read_columns
from wavesmith.errors import AudioError

SENSOR_SUFFIXES = frozenset({".npy", ".csv", ".tsv", ".txt"})
MAX_MEGABYTES = 200
"""A sensor's file is read whole."""
_NPY_MARK = b"\x93NUMPY"
_USUAL_LEVELS = (0.003, 1.0)
"""The root mean square of samples that need no scaling."""
_WANTED_LEVEL = 0.1
_FEWEST_RISES = 4
_NO_AXES = {
    *("temp", "temperature", "battery", "batt", "vbat", "humidity", "rssi", "latitude", "longitude", "lat", "lon"),
    *("label", "class", "fault", "status", "state", "activity", "rpm", "speed", "load", "id", "date", "rate", "fs"),
}
"""What loggers write beside their axes."""


class Signal(NamedTuple):
    samples: np.ndarray
    """(samples, axes), in the sensor's unit, without each axis's offset."""
    rate: float
    full_scale: float
    """That of 16-bit samples, and otherwise 1."""
    warning: str

    @property
    def level(self) -> float:
        return float(np.sqrt(np.square(self.samples).mean()))

    def scaled(self, scale: float) -> np.ndarray:
        """A `scale` of 0 is for a model that was trained on audio, and brings each file into audio's range."""
        return self.samples * (scale or suitable_scale(self.level / self.full_scale) / self.full_scale)


def has_sensor_suffix(path: str) -> bool:
    return path[-4:].lower() in SENSOR_SUFFIXES


def is_sensor_source(source: Path | bytes) -> bool:
    """A path is known by its suffix, and an upload by its content."""
    if isinstance(source, Path):
        return has_sensor_suffix(source.name)
    return source.startswith(_NPY_MARK) or layout_of(source[:HEAD_BYTES]) is not None


def layout_of(head: bytes) -> Layout | None:
    """From a text file's first bytes."""
    lines = _lines(head)
    return None if "\0" in "".join(lines[:3]) else find_layout(lines)


def suitable_scale(level: float) -> float:
    """The power of ten that brings samples of this level to where half precision and the front ends serve them."""
    if level == 0 or _USUAL_LEVELS[0] <= level <= _USUAL_LEVELS[1]:
        return 1.0
    return 10.0 ** round(math.log10(_WANTED_LEVEL / level))


def without_offset(samples: np.ndarray) -> np.ndarray:
    """Gravity, or the middle of a converter's range, would leave few bits for the vibration."""
    from_first = samples - samples[:1].astype(np.float64)
    return from_first - from_first.mean(0)


def read_signal(source: Path | bytes, name: str, given_rate: float, most_axes: int) -> Signal:
    """`given_rate` is 0 if the user stated none."""
    if isinstance(source, Path) and not source.is_file():
        raise AudioError(name, "missing", "no such file")
    size = source.stat().st_size if isinstance(source, Path) else len(source)
    if not size:
        raise AudioError(name, "empty", "the file is empty")
    if size > MAX_MEGABYTES * 1e6:
        raise AudioError(name, "limit", f"is larger than the limit for a sensor's file, {MAX_MEGABYTES} MB; split it")
    content = source.read_bytes() if isinstance(source, Path) else source
    title: list[str] = []
    warning = ""
    try:
        if content.startswith(_NPY_MARK):
            columns = _array_columns(content, most_axes)
        else:
            layout = layout_of(content[:HEAD_BYTES])
            if layout is None:
                raise ValueError(f"is neither a NumPy array nor a table with at least {FEWEST_ROWS} rows of numbers")
            columns, warning = read_columns(_lines(content), layout)
            title = layout.title
        times = [column for column in columns if is_time(column)]
        rate = settled_rate(given_rate, title, times)
        samples = np.column_stack(_axes([column for column in columns if not is_time(column)]))
    except (ValueError, csv.Error) as error:
        raise AudioError(name, "broken", str(error)) from error
    return Signal(without_offset(samples), rate, 2.0**15 if samples.dtype == np.int16 else 1.0, warning)


def _lines(content: bytes) -> list[str]:
    """Only names and units can hold other than ASCII, so a wrong encoding spoils no number."""
    text, _ = webencodings.decode(content, "utf-8")
    return list(text.splitlines())


def _array_columns(content: bytes, most_axes: int) -> list[Column]:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False).squeeze()
    except (ValueError, EOFError, MemoryError) as error:
        raise ValueError("is cut short, or holds Python objects. Save an array of numbers with numpy.save") from error
    if array.dtype.names:
        columns = [Column(name, array[name]) for name in array.dtype.names if array[name].dtype.kind in "fiu"]
    elif array.ndim == 2 and min(array.shape) <= most_axes:
        columns = [Column("", axis) for axis in (array if len(array) < array.shape[1] else array.T)]
    else:
        columns = [Column("", array)]
    if not columns or any(own.values.ndim != 1 or own.values.dtype.kind not in "fiu" for own in columns):
        raise ValueError(
            f"holds {array.dtype} of shape {array.shape}. Expected one recording with up to {most_axes} axes"
        )
    if len(columns[0].values) < FEWEST_ROWS:
        raise ValueError(f"holds fewer than {FEWEST_ROWS} samples")
    if not all(np.isfinite(column.values).all() for column in columns):
        raise ValueError("holds samples that are not finite. Fill them, or split the file")
    return columns


def _axes(columns: list[Column]) -> list[np.ndarray]:
    varying = [column for column in columns if not _counts_up(column.values)]
    axes = [column for column in varying if _NO_AXES.isdisjoint(words_of(column.name))]
    if not varying:
        raise ValueError("has times or counters, and no column of samples")
    return [column.values for column in axes or varying]


def _counts_up(values: np.ndarray) -> bool:
    """An unnamed time never falls, and a counter rises by one until it wraps. No vibration does either."""
    steps = np.diff(values.astype(np.float64))
    is_rising = (steps >= 0).all() and np.count_nonzero(steps) >= _FEWEST_RISES
    return bool(is_rising or np.mean(steps == 1) > 0.95)
