"""Deciding what each column of a manifest means, from its name and its first values."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wavesmith.data.formats.channels import FIRST_CHANNEL, is_channel
from wavesmith.data.formats.parts import part_named
from wavesmith.data.formats.source_paths import SOURCE_PATH
from wavesmith.data.formats.tables import column_name
from wavesmith.data.formats.times import SAMPLES, split_unit, time_or_nan
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice

Cells = dict[str, str]

ABSENT = "\0"
"""A name that no row has."""
ROOT = "root_path"
"""The column that says where a row's relative path starts."""

# For each field, the names that mean it, the most specific first.
PATH_NAMES = (
    *("path", "wav", "wav_path", "audio_filepath", "audio_path", "filepath", "file_path"),
    *("filename", "file_name", "file", "audio", "audiofilename", "audio_filename", "audio_file", "fname"),
    SOURCE_PATH,
)
_LABEL_NAMES = ("label", "class", "category", "event_label", "scene_label", "labels")
_SPEAKER_NAMES = (
    *("speaker", "speaker_id", "spk_id", "spk", "subject", "subject_id", "participant", "participant_id"),
    *("patient", "patient_id", "client_id", "group"),
    *("src_file", "fsid"),  # ESC-50 and UrbanSound8K cut several clips from each of these recordings.
)
_SESSION_NAMES = ("session", "session_id")
_ID_NAMES = ("id", "utt_id")
_START_NAMES = ("start", "onset", "begin", "tmin", "xmin", "tstart", "segmentstart", "eventonset")
_END_NAMES = ("end", "stop", "tmax", "xmax", "tend", "segmentend", "eventoffset")
_CERTAIN_TIME_NAMES = ("start", "offset", "end", "stop")
"""Under other names, such as start_time, a column may as well hold the date of the recording."""
_SOUNDS_LIKE_TIME = re.compile(r"(^|_)(start|begin|onset|offset|end|stop|time|timestamp|from|to|t[01])($|[_(\[])")
_TOOLKIT_COLUMNS = {"duration", "wav", "start", "stop"}
"""PaddleSpeech's and SpeechBrain's, whose offsets count samples."""
_LONG_SECONDS = 1000
"""A span this long is as likely to count samples."""
SPLIT_NAMES = ("split", "subset", "partition", "set")


class TimeColumn(NamedTuple):
    name: str = ABSENT
    unit: str | None = None


@dataclass(frozen=True)
class Columns:
    """The column for each field, or ABSENT."""

    path: str
    label: str
    labels: dict[str, str]
    """Yes-or-no columns, by the label that each stands for."""
    speaker: str
    session: str
    id: str
    channel: str
    split: str
    start: TimeColumn
    end: TimeColumn
    duration: TimeColumn
    in_samples: bool
    warnings: list[str]


def choose_columns(rows: Sequence[Cells], options: ReadOptions, manifest: Path) -> Columns:
    """`rows` are a sample, and all have the same keys."""
    names = list(rows[0])
    label = _asked(options.label_column, "--label-column", names, options, manifest)
    speaker = _asked(options.group_column, "--group-column", names, options, manifest)
    asked = {name: _asked(name, "--label-columns", names, options, manifest) for name in options.label_columns}
    labels = {name: column for name, column in asked.items() if column}
    if labels and len(labels) < len(asked):
        raise WavesmithError(
            f"{manifest}: has a column for {some_of(labels)}, and none for {min(asked.keys() - labels.keys())}."
        )
    free = [name for name in names if name not in (label, speaker, *labels.values())]
    start, end, duration = _time_columns(rows, free)
    in_samples = _counts_samples(rows, start, end, duration, manifest)
    channel = _first(FIRST_CHANNEL, free)
    if channel == "channel" and not all(map(is_channel, _values(rows, channel))):
        channel = ABSENT
    split = _first(SPLIT_NAMES, [name for name in free if any(map(part_named, _values(rows, name)))])
    unused = set(free) - {start.name, end.name, duration.name, channel, split}
    is_ours = SOURCE_PATH in names
    # `identify` writes who speaks as `name`.
    speaker_names = ("name", *_SPEAKER_NAMES) if is_ours and "score" in names else _SPEAKER_NAMES
    warnings = [] if is_ours else _unused_warnings(rows, unused)
    return Columns(
        path=_first(PATH_NAMES, names),
        label=label or _first(_LABEL_NAMES, free),
        labels=labels,
        speaker=speaker or _first(speaker_names, free),
        session=_first(_SESSION_NAMES, names),
        id=_first(_ID_NAMES, free),
        channel=channel,
        split=split,
        start=start,
        end=end,
        duration=duration,
        in_samples=in_samples,
        warnings=[Notice("columns", f"{manifest}: {warning}") for warning in warnings],
    )


def has_times(names: Sequence[str]) -> bool:
    """Whether a header names a start, and an end or a duration."""
    start, end, duration = _time_columns([], list(names))
    return start.name != ABSENT and (end.name != ABSENT or duration.name != ABSENT)


def _first(candidates: Iterable[str], names: Sequence[str]) -> str:
    return next((name for name in candidates if name in names), ABSENT)


def _values(rows: Sequence[Cells], name: str) -> list[str]:
    return [row[name] for row in rows if row.get(name)]


def _asked(column: str | None, flag: str, names: list[str], options: ReadOptions, manifest: Path) -> str | None:
    if column is None:
        return None
    if column_name(column) in names:
        return column_name(column)
    if column not in options.optional_columns:
        raise WavesmithError(f"{flag} {column}: {manifest} has no such column. It has {some_of(names, 30)}.")
    return None


def _holds_times(rows: Sequence[Cells], column: TimeColumn) -> bool:
    """By most of its cells, so that one slip is an error at its line, and not a reason to drop the column."""
    values = _values(rows, column.name)
    return 2 * sum(not math.isnan(time_or_nan(value, column.unit)) for value in values) >= len(values)


def _time_columns(rows: Sequence[Cells], names: list[str]) -> tuple[TimeColumn, TimeColumn, TimeColumn]:
    by_stem: dict[str, TimeColumn] = {}
    for name in sorted(names, key=len):
        stem, unit = split_unit(name)
        column = TimeColumn(name, unit)
        if name in _CERTAIN_TIME_NAMES or _holds_times(rows, column):
            by_stem.setdefault(stem.replace("time", "").replace("_", ""), column)

    def first(*stems: str) -> TimeColumn:
        return next((by_stem[stem] for stem in stems if stem in by_stem), TimeColumn())

    # NeMo's offset is where a segment starts. Beside an onset, it is where one ends.
    if "onset" in by_stem and "offset" in by_stem and "start" not in by_stem:
        return by_stem["onset"], by_stem["offset"], first("duration")
    start = first("start", "offset", *_START_NAMES)
    end = first(*_END_NAMES)
    duration = first("duration")
    has_span = start.name != ABSENT and (end.name != ABSENT or duration.name != ABSENT)
    if not has_span:
        start = start if _is_certain(start) else TimeColumn()
        end = end if _is_certain(end) else TimeColumn()
    return start, end, duration


def _is_certain(column: TimeColumn) -> bool:
    return split_unit(column.name)[0] in _CERTAIN_TIME_NAMES


def _counts_samples(
    rows: Sequence[Cells], start: TimeColumn, end: TimeColumn, duration: TimeColumn, manifest: Path
) -> bool:
    used = [column for column in (start, duration if end.name == ABSENT else end) if column.name != ABSENT]
    if any(column.unit == SAMPLES for column in used):
        if any(column.unit != SAMPLES for column in used):
            raise WavesmithError(f"{manifest}: only one of {used[0].name} and {used[1].name} counts samples.")
        return True
    if not rows[0].keys() >= _TOOLKIT_COLUMNS or (start.name, end.name) != ("start", "stop"):
        return False
    # People give seconds under the same names. Then no span is longer than its row's duration.
    spans = [(time_or_nan(row["stop"]) - time_or_nan(row["start"]), time_or_nan(row["duration"])) for row in rows]
    if any(span % 1 > 0 for span, _ in spans):
        return False
    if any(span > 2 * seconds + 1 for span, seconds in spans):
        return True
    if any(span >= _LONG_SECONDS and not abs(span - seconds) <= 1 for span, seconds in spans):
        raise WavesmithError(
            f"{manifest}: start and stop may count samples or seconds. "
            "Name them start_sample and stop_sample, or start_s and stop_s."
        )
    return False


def _unused_warnings(rows: Sequence[Cells], unused: set[str]) -> list[str]:
    warnings = []
    times = sorted(name for name in unused if _SOUNDS_LIKE_TIME.search(name) and _values(rows, name))
    if times:
        warnings.append(
            f"the column {', '.join(times)} looks like a time, and was not used. "
            "To cut segments, name two columns start and end."
        )
    if "channel" in unused:
        warnings.append("the column channel was not used, as it holds more than numbers, left and right.")
    if "split" in unused and _values(rows, "split"):
        warnings.append("the column split was not used, as it holds none of the words train, valid and test.")
    return warnings
