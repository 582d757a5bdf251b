"""Manifests: our own columns, and those of PaddleSpeech, SpeechBrain and NeMo."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from wavesmith.audio.decode import AUDIO_SUFFIXES, AudioFile
from wavesmith.data.accents import as_spelled_on_disk
from wavesmith.data.formats.columns import CHANNEL_WORDS, PATH_NAMES, Cells, Columns, TimeColumn, choose_columns
from wavesmith.data.formats.pase_lists import has_part, list_part, list_scp
from wavesmith.data.formats.tables import Row, json_row, read_json_lines, read_rows, readings
from wavesmith.data.formats.times import parse_time
from wavesmith.data.recording import LABEL_SEPARATOR, Listing, ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_json, read_text

MANIFEST_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".jsonl", ".json", ".xlsx", ".scp", ".cfg"})

_ROWS_THAT_DECIDE = 200
_YES = {"1", "1.0", "yes", "y", "true", "x"}
_NO = {"0", "0.0", "no", "n", "false", ""}
_IS_PLAIN = re.compile(r"[^/.:][^/:]*(?:/[^/.][^/]*)*").fullmatch


def list_manifest(manifest: Path, options: ReadOptions) -> Listing:
    warnings: list[str] = []
    if manifest.suffix.lower() == ".scp":
        refuse_columns(manifest, options)
        recordings = list_scp(manifest)
    elif has_part(manifest, "train"):
        refuse_columns(manifest, options)
        recordings = list_part(manifest, "valid" if options.part == "valid" else "train")
    else:
        recordings, warnings = _read_table(manifest, options)
    paths = [recording.path for recording in recordings]
    root = Path(options.root).resolve() if options.root else find_root(manifest.parent, paths)
    prefix = f"{root}{os.sep}"
    recordings = [
        # pathlib would take most of the time of a large manifest.
        Recording(r.id, prefix + r.path if _IS_PLAIN(r.path) else str(root / r.path), *r[2:])
        for r in recordings
    ]
    if not all(map(str.isascii, paths)):
        recordings = [recording._replace(path=as_spelled_on_disk(recording.path)) for recording in recordings]
    if any(recording.channel is not None for recording in recordings):
        recordings = _with_channels(recordings, manifest, warnings)
    if len({recording.id for recording in recordings}) < len(recordings):
        repeated = [name for name, count in Counter(recording.id for recording in recordings).items() if count > 1]
        causes = "".join(f"\n{warning}" for warning in warnings)
        raise WavesmithError(f"{manifest}: lists {some_of(repeated)} more than once. Keep one row for each.{causes}")
    return Listing(manifest, recordings, label_order=_label_order(manifest), warnings=warnings)


def refuse_columns(source: Path, options: ReadOptions) -> None:
    for column in (options.label_column, options.group_column, *options.label_columns):
        if column and column not in options.optional_columns:
            raise WavesmithError(f"{source}: is not a table, so it has no column {column}. Give a manifest.")


def _read_table(manifest: Path, options: ReadOptions) -> tuple[list[Recording], list[str]]:
    rows = iter(_rows(manifest))
    first_rows = list(islice(rows, _ROWS_THAT_DECIDE))
    by_keys: dict[tuple[str, ...], Columns] = {}  # the rows of a JSON file may each have their own
    recordings = []
    for line, row in chain(first_rows, rows):
        keys = tuple(row)
        if keys not in by_keys:
            alike = [other for _, other in first_rows if tuple(other) == keys]
            by_keys[keys] = choose_columns(alike or [row], options, manifest)
            options = replace(
                options, optional_columns=(options.label_column, options.group_column, *options.label_columns)
            )
        recording = _recording(row, by_keys[keys], manifest, line)
        if by_keys[keys].labels:
            recording = recording._replace(label=_ticked_labels(row, by_keys[keys].labels, f"{manifest}, line {line}"))
        recordings.append(recording._replace(cells=tuple(row.items())) if options.keep_cells else recording)
    warnings = [warning for columns in by_keys.values() for warning in columns.warnings]
    return recordings, list(dict.fromkeys(warnings))


def _with_channels(recordings: list[Recording], manifest: Path, warnings: list[str]) -> list[Recording]:
    """Channels count from 0, unless only counting from 1 fits. Rows that differ in nothing else get ids that say so."""
    highest = max(recordings, key=lambda recording: recording.channel or 0)
    has_zero = any(recording.channel == 0 for recording in recordings)
    channels = AudioFile(Path(highest.path)).header().channels
    first = 0
    if not has_zero and channels > 1:
        first = int(highest.channel == channels)
        warnings.append(f"{manifest}: no row has channel 0. The channels were counted from {first}.")
    counts = Counter(recording.id for recording in recordings)
    return [
        recording
        if recording.channel is None
        else recording._replace(
            id=f"{recording.id}#channel{recording.channel}" if counts[recording.id] > 1 else recording.id,
            channel=recording.channel - first,
        )
        for recording in recordings
    ]


def find_root(folder: Path, paths: Sequence[str]) -> Path:
    """Relative paths start at the listing's folder or, as recipes write them, at the working folder."""
    sample = paths[:: max(1, len(paths) // 20)]
    return max(
        (folder.resolve(), Path.cwd()),
        key=lambda root: sum(Path(as_spelled_on_disk(str(root / path))).exists() for path in sample),
    )


def session_in_path(path: str, speaker: str) -> str:
    """The SESSION of .../SPEAKER/SESSION/clip, or nothing if the path is not of that form."""
    parts = path.split("/")
    return parts[-2] if len(parts) > 2 and speaker and parts[-3] == speaker else ""


def _rows(manifest: Path) -> Iterable[Row]:
    suffix = manifest.suffix.lower()
    if suffix == ".jsonl":
        return read_json_lines(manifest)
    if suffix == ".json":
        return _json_rows(manifest)
    rows = read_rows(manifest, _is_header)
    return _headerless_rows(manifest) if rows is None else rows


def _is_header(names: list[str]) -> bool:
    return not set(names).isdisjoint(PATH_NAMES) and not any(map(_is_audio, names))


def _is_audio(cell: str) -> bool:
    return Path(cell).suffix.lower() in AUDIO_SUFFIXES


def _json_rows(manifest: Path) -> Iterable[Row]:
    """A list of rows, or deepspeech's `root_path` and `samples`."""
    content = read_json(manifest)
    entries = content.get("samples") if isinstance(content, dict) else content
    if not isinstance(entries, list):
        raise WavesmithError(f"{manifest}: expected a list of rows, or an object with `samples`.")
    root = str(content.get("root_path") or "") if isinstance(content, dict) else ""
    for number, entry in enumerate(entries, 1):
        row = json_row(entry, f"{manifest}, row {number}")
        yield number, _with_transcript(row | {"root_path": root}, manifest)


def _headerless_rows(manifest: Path) -> Iterable[Row]:
    """One audio path a line, or deepspeech's `audio path,transcript path`."""
    for reading in readings(manifest):
        lines = list(reading)
        if all(_is_audio(cells[0]) and all(cell.endswith(".txt") for cell in cells[1:]) for _, cells in lines):
            return ((number, _with_transcript(_headerless_row(*cells[:2]), manifest)) for number, cells in lines)
    raise WavesmithError(
        f"{manifest}: found no header with a `path` column. Start it with a line such as path,speaker or path,label."
    )


def _headerless_row(path: str, transcript: str = "") -> dict[str, str]:
    """A bare path is read like a file in a folder: its label is the name of the folder that holds it."""
    if transcript:
        return {"path": path, "transcript_path": transcript}
    return {"path": path, "label": Path(path.replace("\\", "/")).parent.name}


def _with_transcript(row: dict[str, str], manifest: Path) -> dict[str, str]:
    """In deepspeech's manifests, the label is the text of a file."""
    if not row.get("transcript_path"):
        return row
    transcript = Path(row.get("root_path", ""), row["transcript_path"].replace("\\", "/"))
    return {"label": read_text(find_root(manifest.parent, [str(transcript)]) / transcript).strip()} | row


def _recording(row: Cells, columns: Columns, manifest: Path, line: int) -> Recording:
    if "\n" in "".join(row.values()) and any(_has_swallowed_rows(text) for text in row.values()):
        cause = "a cell runs over several rows. Look for an unclosed quote above this line"
        raise WavesmithError(f"{manifest}, line {line}: {cause}.")
    path = row.get(columns.path, "").replace("\\", "/").removeprefix("$data_root/")
    if not path:
        raise WavesmithError(f"{manifest}, line {line}: has no path.")
    name = row.get(columns.id)
    label = row.get(columns.label, "")
    speaker = row.get(columns.speaker, "")
    session = row.get(columns.session) or session_in_path(path, speaker or label)
    place = str(Path(row["root_path"], path)) if row.get("root_path") else path
    if not (row.get(columns.start.name) or row.get(columns.end.name) or row.get(columns.channel)):
        return Recording(name or path, place, label, speaker, session)
    where = f"{manifest}, line {line}"
    start, end = _span(row, columns, where)
    if end is not None:
        path += f"#{start:.10g}-{end:.10g}"
    elif start:
        path += f"#{start:.10g}-"
    channel = _channel(row.get(columns.channel, ""), where)
    return Recording(name or path, place, label, speaker, session, start, end, columns.in_samples, channel)


def _ticked_labels(row: Cells, columns: dict[str, str], where: str) -> str:
    for column in columns.values():
        if row[column].lower() not in _YES | _NO:
            raise WavesmithError(f"{where}: {column} holds {row[column]!r}. Write 1 or 0, yes or no.")
    return LABEL_SEPARATOR.join(label for label, column in columns.items() if row[column].lower() in _YES)


def _span(row: Cells, columns: Columns, where: str) -> tuple[float, float | None]:
    def time_in(column: TimeColumn) -> float | None:
        return parse_time(row[column.name], where, column.unit) if row.get(column.name) else None

    start = time_in(columns.start)
    end = time_in(columns.end)
    if start is not None and end is None and (duration := time_in(columns.duration)) is not None:
        end = start + duration
    start = start or 0.0
    if end is not None and end <= start:
        raise WavesmithError(f"{where}: the segment ends at {end:g}, which is not after its start, {start:g}.")
    return start, end


def _channel(cell: str, where: str) -> int | None:
    if cell.removesuffix(".0").isdecimal():
        return int(cell.removesuffix(".0"))
    if cell and cell.lower() not in CHANNEL_WORDS:
        raise WavesmithError(f"{where}: {cell!r} is not a channel. Write a number from 0, left or right.")
    return CHANNEL_WORDS.get(cell.lower())


def _has_swallowed_rows(cell: str) -> bool:
    return "\n" in cell and any(suffix in cell.lower() for suffix in AUDIO_SUFFIXES)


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
