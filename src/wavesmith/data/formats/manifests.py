"""Manifests: our own columns, and those of PaddleSpeech, SpeechBrain and NeMo."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.audio.sensor_rates import rate_in_title, stated_rate
from wavesmith.audio.sensors import has_sensor_suffix
from wavesmith.data.accents import as_spelled_on_disk
from wavesmith.data.formats.channels import first_channel, is_numbered, parse_channel, with_channel_ids
from wavesmith.data.formats.columns import (
    ABSENT,
    PATH_NAMES,
    ROOT,
    SPLIT_NAMES,
    Cells,
    Columns,
    TimeColumn,
    choose_columns,
)
from wavesmith.data.formats.confirmed import confirmed_rows, has_verdicts
from wavesmith.data.formats.parts import part_of, unused_part_warnings
from wavesmith.data.formats.pase_lists import has_part, list_part, list_scp
from wavesmith.data.formats.published import in_usual_columns, is_published
from wavesmith.data.formats.roots import find_root
from wavesmith.data.formats.source_paths import SOURCE_PATH, UNSURE, located
from wavesmith.data.formats.tables import Line, Row, column_name, json_row, read_json_lines, read_lines, read_table
from wavesmith.data.formats.times import parse_time
from wavesmith.data.recording import LABEL_SEPARATOR, Listing, ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import original_text, read_json, read_text
from wavesmith.notices import Notice

MANIFEST_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".jsonl", ".json", ".xlsx", ".scp", ".cfg"})

_ROWS_THAT_DECIDE = 200
_YES = {"1", "1.0", "yes", "y", "true", "x"}
_NO = {"0", "0.0", "no", "n", "false", ""}
_RATE_COLUMN = re.compile(r"(?:sampl(?:e|ing)_?(?:rate|frequency)|fs|sr|rate(?=[_(\[]+k?hz))(?:[_(\[]+k?hz[)\]]?)?")
_IS_PLAIN = re.compile(r"[^/.:][^/:]*(?:/[^/.][^/]*)*").fullmatch


def list_manifest(manifest: Path, options: ReadOptions) -> Listing:
    if manifest.suffix.lower() == ".scp":
        refuse_columns(manifest, options)
        listing = Listing(manifest, _from_root(list_scp(manifest), manifest, options))
    elif has_part(manifest, "train"):
        refuse_columns(manifest, options)
        part = list_part(manifest, "valid" if options.part == "valid" else "train")
        listing = Listing(manifest, _from_root(part, manifest, options))
    else:
        listing = _read_table(manifest, options)
    if len({recording.id for recording in listing.recordings}) < len(listing.recordings):
        repeated = [name for name, count in Counter(r.id for r in listing.recordings).items() if count > 1]
        causes = "".join(f"\n{warning}" for warning in listing.warnings)
        raise WavesmithError(f"{manifest}: lists {some_of(repeated)} more than once. Keep one row for each.{causes}")
    return replace(listing, label_order=_label_order(manifest))


def refuse_columns(source: Path, options: ReadOptions) -> None:
    for column in (options.label_column, options.group_column, *options.label_columns):
        if column and column not in options.optional_columns:
            raise WavesmithError(f"{source}: is not a table, so it has no column {column}. Give a manifest.")


def names_recordings(names: list[str]) -> bool:
    """Whether this is the header of a table with a column of paths."""
    return (not set(names).isdisjoint(PATH_NAMES) or is_published(names)) and not any(map(_is_audio, names))


def session_in_path(path: str, speaker: str) -> str:
    """The SESSION of .../SPEAKER/SESSION/clip, or nothing if the path is not of that form."""
    parts = path.split("/")
    return parts[-2] if len(parts) > 2 and speaker and parts[-3] == speaker else ""


def _from_root(recordings: list[Recording], manifest: Path, options: ReadOptions) -> list[Recording]:
    paths = [recording.path for recording in recordings]
    root = Path(options.root).resolve() if options.root else find_root(manifest.parent, paths)
    prefix = f"{root}{os.sep}"
    recordings = [
        # pathlib would take most of the time of a large manifest.
        Recording(r.id, prefix + r.path if _IS_PLAIN(r.path) else str(root / r.path), *r[2:])
        for r in recordings
    ]
    if all(map(str.isascii, paths)):
        return recordings
    return [recording._replace(path=as_spelled_on_disk(recording.path)) for recording in recordings]


def _read_table(manifest: Path, options: ReadOptions) -> Listing:
    rows = iter(_rows(manifest))
    sample = list(islice(rows, _ROWS_THAT_DECIDE))
    left_out: list[str] = []
    # As the input of a model or a search, every row counts.
    if sample and has_verdicts(sample[0][1]) and not options.plain_folders:
        sample, left_out = confirmed_rows([*sample, *rows], manifest, options.label_column)
    # The few rows that are marked for testing may come last.
    if any(name in row for _, row in sample for name in SPLIT_NAMES):
        sample += rows
    by_keys = _choose_columns(sample, options, manifest)
    recordings = []
    numbered = []
    for index, (line, row) in enumerate(chain(sample, rows)):
        keys = tuple(row)
        if keys not in by_keys:
            by_keys |= _choose_columns([(line, row)], _with_optional_columns(options), manifest)
        columns = by_keys[keys]
        if SOURCE_PATH in row:
            row = {name: original_text(cell) for name, cell in row.items()}
        recording = _recording(row, columns, manifest, line)
        if columns.labels:
            recording = recording._replace(label=_ticked_labels(row, columns.labels, f"{manifest}, line {line}"))
        if has_sensor_suffix(recording.path):
            recording = recording._replace(rate=_sensor_rate(row, f"{manifest}, line {line}"))
        if columns.split != ABSENT and not options.legacy_split:
            recording = recording._replace(part=part_of(row[columns.split]))
        if options.keep_cells:
            recording = recording._replace(cells=tuple(cell for cell in row.items() if cell[0] != ROOT))
        if columns.channel == "channel" and is_numbered(row["channel"]) and not row.get(SOURCE_PATH):
            numbered.append(index)
        recordings.append(recording)
    warnings = left_out + list(dict.fromkeys(warning for columns in by_keys.values() for warning in columns.warnings))
    if any(recording.part for recording in recordings):
        recordings = [r if r.part else r._replace(part=part_of("")) for r in recordings]
        warnings += unused_part_warnings(recordings, manifest, "Write one of those words in each row.")
    recordings = _from_root(recordings, manifest, options)
    first = first_channel([recordings[index] for index in numbered], manifest) if numbered else 0
    if any(recording.channel is not None for recording in recordings):
        recordings = with_channel_ids(recordings)
    if first:
        warnings.append(Notice("columns", f"{manifest}: its channels were counted from 1, as only that fits."))
        for index in numbered:
            recordings[index] = recordings[index]._replace(channel=(recordings[index].channel or 0) - 1)
    is_ours = any(SOURCE_PATH in keys for keys in by_keys)
    return Listing(manifest, _one_for_each_span(recordings, is_ours), warnings=warnings)


def _choose_columns(rows: list[Row], options: ReadOptions, manifest: Path) -> dict[tuple[str, ...], Columns]:
    """By a row's keys, since the rows of a JSON file may each have their own."""
    alike = defaultdict(list)
    for _, row in rows:
        alike[tuple(row)].append(row)
    by_keys = {}
    for keys, own in alike.items():
        sample = own[:_ROWS_THAT_DECIDE]
        for name in set(SPLIT_NAMES).intersection(keys):
            sample += {row[name]: row for row in own}.values()
        by_keys[keys] = choose_columns(sample, options, manifest)
        options = _with_optional_columns(options)
    return by_keys


def _with_optional_columns(options: ReadOptions) -> ReadOptions:
    return replace(options, optional_columns=(options.label_column, options.group_column, *options.label_columns))


def _one_for_each_span(recordings: list[Recording], is_ours: bool) -> list[Recording]:
    """Two events or turns with one span are one recording with both labels. With two speakers it is nobody's."""
    if len({recording.id for recording in recordings}) == len(recordings):
        return recordings
    alike = defaultdict(list)
    for index, r in enumerate(recordings):
        may_repeat = is_ours or r.is_segment
        alike[(r.id, r.track, r.start, r.end, r.part) if may_repeat else (index,)].append(r)
    merged = []
    for own in alike.values():
        label = LABEL_SEPARATOR.join(dict.fromkeys(r.label for r in own if r.label))
        speakers = {r.speaker for r in own} - {""}
        merged.append(own[0]._replace(label=label, speaker=min(speakers) if len(speakers) == 1 else ""))
    return merged


def _rows(manifest: Path) -> Iterable[Row]:
    suffix = manifest.suffix.lower()
    if suffix == ".jsonl":
        return read_json_lines(manifest)
    if suffix == ".json":
        return _json_rows(manifest)
    if table := read_table(manifest, names_recordings):
        return in_usual_columns(map(column_name, table.header), table.rows)
    return _headerless_rows(manifest)


def _is_audio(cell: str) -> bool:
    return Path(cell).suffix.lower() in {*AUDIO_SUFFIXES, ".npy", ".csv"}


def _json_rows(manifest: Path) -> Iterable[Row]:
    """A list of rows, or deepspeech's `root_path` and `samples`."""
    content = read_json(manifest)
    entries = content.get("samples") if isinstance(content, dict) else content
    if not isinstance(entries, list):
        raise WavesmithError(f"{manifest}: expected a list of rows, or an object with `samples`.")
    root = str(content.get("root_path") or "") if isinstance(content, dict) else ""
    for number, entry in enumerate(entries, 1):
        row = json_row(entry, f"{manifest}, row {number}")
        yield number, _with_transcript(row | {ROOT: root}, manifest)


def _headerless_rows(manifest: Path) -> Iterator[Row]:
    """One audio path a line, or deepspeech's `audio path,transcript path`."""

    def fits(line: Line) -> bool:
        return _is_audio(line[1][0]) and all(cell.endswith(".txt") for cell in line[1][1:] if cell)

    lines = read_lines(manifest, lambda first: all(map(fits, first)))
    if lines is None:
        raise WavesmithError(
            f"{manifest}: found no header with a `path` column. Start it with a line such as path,label."
        )
    for number, cells in lines:
        if not fits((number, cells)):
            raise WavesmithError(f"{manifest}, line {number}: is not the path of an audio file.")
        yield number, _with_transcript(_headerless_row(*cells[:2]), manifest)


def _headerless_row(path: str, transcript: str = "") -> dict[str, str]:
    """A bare path is read like a file in a folder: its label is the name of the folder that holds it."""
    if transcript:
        return {"path": path, "transcript_path": transcript}
    return {"path": path, "label": Path(path.replace("\\", "/")).parent.name}


def _with_transcript(row: dict[str, str], manifest: Path) -> dict[str, str]:
    """In deepspeech's manifests, the label is the text of a file."""
    if not row.get("transcript_path"):
        return row
    transcript = Path(row.get(ROOT, ""), row["transcript_path"].replace("\\", "/"))
    return {"label": read_text(find_root(manifest.parent, [str(transcript)]) / transcript).strip()} | row


def _recording(row: Cells, columns: Columns, manifest: Path, line: int) -> Recording:
    if row.get(SOURCE_PATH):
        return _recording_of_ours(row, columns, manifest, f"{manifest}, line {line}")
    path = row.get(columns.path, "").replace("\\", "/").removeprefix("$data_root/")
    if not path:
        raise WavesmithError(f"{manifest}, line {line}: has no path.")
    name = row.get(columns.id)
    label = row.get(columns.label, "")
    speaker = row.get(columns.speaker, "")
    session = row.get(columns.session) or session_in_path(path, speaker or label)
    place = str(Path(row[ROOT], path)) if row.get(ROOT) else path
    if not (row.get(columns.start.name) or row.get(columns.end.name) or row.get(columns.channel)):
        return Recording(name or path, place, label, speaker, session)
    where = f"{manifest}, line {line}"
    start, end = _span(row, columns, where)
    channel = parse_channel(row.get(columns.channel, ""), columns.channel, where)
    name = name or _with_span(path, start, end)
    return Recording(name, place, label, speaker, session, start, end, columns.in_samples, channel)


def _recording_of_ours(row: Cells, columns: Columns, manifest: Path, where: str) -> Recording:
    """Its `path` is an id. Only `start` and `end` can be our times: any others were carried over from a manifest."""
    name = row[columns.path]
    recording = located(row[SOURCE_PATH], name, manifest)
    label = row.get(columns.label, "")
    label = "" if label == UNSURE else label
    speaker = row.get(columns.speaker, "")
    session = row.get(columns.session) or session_in_path(recording.path, speaker or label)
    if not recording.is_segment and (columns.start.name, columns.end.name) == ("start", "end"):
        start, end = _span(row, columns, where)
        recording = recording._replace(start=start, end=end)
        name = _with_span(name, start, end)
    return recording._replace(id=name, label=label, speaker=speaker, session=session)


def _with_span(path: str, start: float, end: float | None) -> str:
    if end is not None:
        return f"{path}#{start:.10g}-{end:.10g}"
    return f"{path}#{start:.10g}-" if start else path


def _ticked_labels(row: Cells, columns: dict[str, str], where: str) -> str:
    for column in columns.values():
        if row[column].lower() not in _YES | _NO:
            raise WavesmithError(f"{where}: {column} holds {row[column]!r}. Write 1 or 0, yes or no.")
    return LABEL_SEPARATOR.join(label for label, column in columns.items() if row[column].lower() in _YES)


def _sensor_rate(row: Cells, where: str) -> float:
    """0 if the row states none."""
    name = next((name for name in row if _RATE_COLUMN.fullmatch(name) and row[name]), None)
    if name is None:
        return 0.0
    rate = rate_in_title([f"sample rate {'khz' * ('khz' in name)} {row[name]}"])
    if not rate or row[name].startswith("-"):
        raise WavesmithError(f"{where}: {name} holds {row[name]!r}. Write a sample rate in Hz, such as 400.")
    if stated_rate() not in (0, rate):
        raise WavesmithError(f"{where}: states {rate:g} Hz, and --rate is {stated_rate():g}. Leave --rate out.")
    return rate


def _span(row: Cells, columns: Columns, where: str) -> tuple[float, float | None]:
    def time_in(column: TimeColumn) -> float | None:
        return parse_time(row[column.name], where, column.unit) if row.get(column.name) else None

    start = time_in(columns.start)
    end = time_in(columns.end)
    if start is None and end is not None and columns.start.name != ABSENT:
        raise WavesmithError(f"{where}: has an end, and its {columns.start.name} is blank. Write 0 if that is meant.")
    if start is not None and end is None and (duration := time_in(columns.duration)) is not None:
        end = start + duration
    start = start or 0.0
    if end is not None and end <= start:
        raise WavesmithError(f"{where}: the segment ends at {end:g}, which is not after its start, {start:g}.")
    return start, end


def _label_order(manifest: Path) -> list[str]:
    for path in (manifest.parent / "label2id.txt", manifest.resolve().parent.parent / "meta/label2id.txt"):
        if path.is_file():
            pairs = [line.rsplit(maxsplit=1) for line in read_text(path).splitlines() if line.strip()]
            if not all(len(pair) == 2 and pair[1].isdecimal() for pair in pairs):
                raise WavesmithError(f"{path}: expected lines of the form `LABEL INDEX`.")
            return [label.strip() for label, _ in sorted(pairs, key=lambda pair: int(pair[1]))]
    path = manifest.parent / "labels.json"
    if path.is_file() and isinstance(labels := read_json(path), list):
        return [str(label) for label in labels]
    return []
