"""Manifests: our own columns, and those of PaddleSpeech, SpeechBrain and NeMo."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.data.pase_lists import has_part, list_part, list_scp
from wavesmith.data.recording import Listing, Recording
from wavesmith.data.tables import Row, json_row, read_json_lines, read_rows, readings
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_json, read_text

MANIFEST_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".jsonl", ".json", ".xlsx", ".scp", ".cfg"})

# For each field, the column names that mean it, the most specific first.
_COLUMNS = {
    "path": (
        *("path", "wav", "wav_path", "audio_filepath", "audio_path", "filepath", "file_path"),
        *("filename", "file_name", "file", "audio"),
    ),
    "label": ("label", "class", "category"),
    "speaker": (
        *("speaker", "speaker_id", "spk_id", "spk", "subject", "subject_id", "participant", "participant_id"),
        *("patient", "patient_id", "client_id", "group"),
    ),
    "session": ("session", "session_id"),
    "id": ("id", "utt_id"),
    "start": ("start", "offset"),
    "end": ("end", "stop"),
}
_IS_PLAIN = re.compile(r"[^/.:][^/:]*(?:/[^/.][^/]*)*").fullmatch
_TOOLKIT_COLUMNS = {"duration", "wav", "start", "stop"}
"""PaddleSpeech's and SpeechBrain's, whose offsets count samples."""


def list_manifest(manifest: Path, stated_root: str | None = None, part: str = "train") -> Listing:
    if manifest.suffix.lower() == ".scp":
        recordings = list_scp(manifest)
    elif has_part(manifest, "train"):
        recordings = list_part(manifest, part)
    else:
        recordings = [_recording(row, manifest, number) for number, row in _rows(manifest)]
    paths = [recording.path for recording in recordings]
    root = Path(stated_root).resolve() if stated_root else find_root(manifest.parent, paths)
    start = f"{root}{os.sep}"
    recordings = [
        # pathlib would take most of the time of a large manifest.
        Recording(r.id, start + r.path if _IS_PLAIN(r.path) else str(root / r.path), *r[2:])
        for r in recordings
    ]
    if len({recording.id for recording in recordings}) < len(recordings):
        repeated = [name for name, count in Counter(recording.id for recording in recordings).items() if count > 1]
        raise WavesmithError(f"{manifest}: lists {some_of(repeated)} more than once. Keep one row for each.")
    return Listing(manifest, recordings, label_order=_label_order(manifest))


def find_root(folder: Path, paths: Sequence[str]) -> Path:
    """Relative paths start at the listing's folder or, as recipes write them, at the working folder."""
    sample = paths[:: max(1, len(paths) // 20)]
    return max((folder.resolve(), Path.cwd()), key=lambda root: sum((root / path).exists() for path in sample))


def session_in_path(path: str, speaker: str) -> str:
    """The SESSION of .../SPEAKER/SESSION/clip, or nothing if the path is not of that form."""
    parts = path.split("/")
    return parts[-2] if len(parts) > 2 and speaker and parts[-3] == speaker else ""


def parse_time(text: str, where: str) -> float:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise WavesmithError(f"{where}: {text!r} is not a time. Write a number, such as 1.5.")
    return value


def _rows(manifest: Path) -> Iterable[Row]:
    suffix = manifest.suffix.lower()
    if suffix == ".jsonl":
        return read_json_lines(manifest)
    if suffix == ".json":
        return _json_rows(manifest)
    rows = read_rows(manifest, _is_header)
    return _headerless_rows(manifest) if rows is None else rows


def _is_header(names: list[str]) -> bool:
    return not set(names).isdisjoint(_COLUMNS["path"]) and not any(map(_is_audio, names))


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


@lru_cache(64)
def _chosen_columns(present: tuple[str, ...]) -> list[str]:
    """The column for each field, or a name that no row has."""
    return [next((name for name in names if name in present), "\0") for names in _COLUMNS.values()]


def _recording(row: dict[str, str], manifest: Path, line: int) -> Recording:
    path, label, speaker, session, name, first, last = [row.get(column, "") for column in _chosen_columns(tuple(row))]
    if "\n" in "".join(row.values()) and any(_has_swallowed_rows(text) for text in row.values()):
        cause = "a cell runs over several rows. Look for an unclosed quote above this line"
        raise WavesmithError(f"{manifest}, line {line}: {cause}.")
    if not path:
        raise WavesmithError(f"{manifest}, line {line}: has no path.")
    path = path.replace("\\", "/").removeprefix("$data_root/")
    session = session or session_in_path(path, speaker or label)
    place = str(Path(row["root_path"], path)) if row.get("root_path") else path
    if not (first or last):
        return Recording(name or path, place, label, speaker, session)
    start, end = _span(first, last, row.get("duration", ""), f"{manifest}, line {line}")
    span = f"#{start:.10g}-{'' if end is None else f'{end:.10g}'}" if start or end else ""
    return Recording(name or path + span, place, label, speaker, session, start, end, row.keys() >= _TOOLKIT_COLUMNS)


def _has_swallowed_rows(cell: str) -> bool:
    return "\n" in cell and any(suffix in cell.lower() for suffix in AUDIO_SUFFIXES)


def _span(first: str, last: str, duration: str, where: str) -> tuple[float, float | None]:
    start = parse_time(first, where) if first else 0.0
    end = parse_time(last, where) if last else start + parse_time(duration, where) if duration else None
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
    if (path := manifest.parent / "labels.json").is_file() and isinstance(labels := read_json(path), list):
        return [str(label) for label in labels]
    return []
