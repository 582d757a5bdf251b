"""Telling a sensor's files from the manifests, label files and notes that have the same suffixes."""

from collections.abc import Iterator
from pathlib import Path

from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.audio.sensor_rates import stated_rate
from wavesmith.audio.sensor_tables import HEAD_BYTES
from wavesmith.audio.sensors import SENSOR_SUFFIXES, has_sensor_suffix, layout_of
from wavesmith.data.formats.columns import PATH_NAMES, has_times
from wavesmith.data.formats.raven import is_raven_header
from wavesmith.data.formats.tables import column_name
from wavesmith.walk import OnProblem, walk_files


def is_sensor_file(path: Path) -> bool:
    """A .npy file, or a table of numbers that neither names recordings nor gives the times of events."""
    if path.suffix.lower() == ".npy":
        return True
    if not has_sensor_suffix(path.name) or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    layout = layout_of(head)
    if layout is None:
        return False
    names = [column_name(name) for name in layout.names]
    if any(names):
        return set(names).isdisjoint(PATH_NAMES) and not has_times(names) and not is_raven_header(names)
    return not _are_events(head, layout.first_line, layout.separator, layout.form)


def walk_recordings(folder: str | Path, on_problem: OnProblem) -> Iterator[tuple[str, str]]:
    """Like `walk_files`. Arrays and tables that lie among audio are its features and labels, unless --rate is given."""
    has_audio = next(walk_files(folder, AUDIO_SUFFIXES, lambda name, cause: None), None) is not None
    if has_audio and not stated_rate():
        yield from walk_files(folder, AUDIO_SUFFIXES, on_problem)
        return
    for path, name in walk_files(folder, AUDIO_SUFFIXES | SENSOR_SUFFIXES, on_problem):
        if not has_sensor_suffix(path) or _is_meant_as_recording(Path(path)):
            yield path, name


def _is_meant_as_recording(path: Path) -> bool:
    """A file that a logger left empty, or that cannot be opened, is then reported like a broken recording."""
    try:
        return is_sensor_file(path) or (path.suffix.lower() == ".csv" and path.stat().st_size == 0)
    except OSError:
        return True


def _are_events(head: bytes, first_line: int, separator: str, form: str) -> bool:
    """With no header, each row of Audacity's and DCASE's labels has a start and then a later end, and a label."""
    if not form.startswith("nn") or len(form) > 3:
        return False
    lines = head.decode(errors="replace").splitlines()[first_line:-1]
    rows = [line.replace(",", "." if separator != "," else ",").split(separator.strip(" ") or None) for line in lines]
    try:
        spans = [(float(row[0]), float(row[1])) for row in rows if len(row) > 1 and row[0] != "\\"]
    except ValueError:
        return False
    starts = [start for start, _ in spans]
    ends = [end for _, end in spans]
    is_ordered = starts == sorted(starts) and ends == sorted(ends)
    return all(0 <= start <= end for start, end in spans) and (is_ordered or form == "nnt")
