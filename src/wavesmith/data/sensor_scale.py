"""One factor for all of a corpus's sensor files, so that any unit serves and their levels stay comparable."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from wavesmith.audio.decode import MAX_CHANNELS
from wavesmith.audio.sensor_rates import stated_rate
from wavesmith.audio.sensor_tables import HEAD_BYTES
from wavesmith.audio.sensors import SENSOR_SUFFIXES, has_sensor_suffix, read_signal, suitable_scale
from wavesmith.data.formats.sensor_files import is_sensor_file, walk_recordings
from wavesmith.data.prepared import is_prepared, prepared_scale
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sources import list_recordings
from wavesmith.errors import AudioError, WavesmithError

_MOST_FILES = 24


def chosen_scale(data: Path, options: ReadOptions) -> float | None:
    """None if DATA has no sensor files. Whatever is wrong with DATA is reported when it is loaded."""
    if is_prepared(data):
        return prepared_scale(data)
    if not _may_hold_sensor_files(data):
        return None
    try:
        recordings = list_recordings(data, options).recordings
    except WavesmithError:
        return None
    # Test data decides nothing.
    sensors = [r for r in recordings if has_sensor_suffix(r.path) and r.part in ("", "train")]
    files = list({recording.path: recording.rate or stated_rate() for recording in sensors}.items())
    levels = []
    for row in np.random.default_rng(0).permutation(len(files))[:_MOST_FILES]:
        path, rate = files[row]
        with suppress(AudioError, OSError):
            levels.append(read_signal(Path(path), path, rate, MAX_CHANNELS).level)
    levels = [level for level in levels if level]
    return suitable_scale(float(np.median(levels))) if levels else None


def _may_hold_sensor_files(data: Path) -> bool:
    """A quick look, which spares a large corpus of audio a second listing."""
    if data.is_dir():
        first, _ = next(walk_recordings(data, lambda name, cause: None), ("", ""))
        return has_sensor_suffix(first) or bool(stated_rate())
    if not data.is_file():
        return False
    with data.open("rb") as file:
        head = file.read(HEAD_BYTES).replace(b"\0", b"").lower()
    return data.suffix.lower() == ".xlsx" or is_sensor_file(data) or any(s.encode() in head for s in SENSOR_SUFFIXES)
