"""Prepared corpora: shards of decoded audio and an index, which need neither the source nor a cache."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from wavesmith.audio.arrays import as_array
from wavesmith.audio.clips import open_audio
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, SAMPLE_TYPE, is_silent
from wavesmith.data.cache import AudioCache, CachedFile
from wavesmith.data.cache_users import cache_root
from wavesmith.data.formats.tables import cell_text
from wavesmith.data.recording import Listing, Problem, Recording
from wavesmith.digests import digest
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.files import atomic_write, read_json, remove_abandoned_partials, write_json
from wavesmith.migrations import CORPUS_MIGRATIONS, FORMAT, migrated
from wavesmith.output_folders import claim_folder, refuse_inside

_INDEX = "wavesmith-corpus.json"
_FILE_COLUMNS = CachedFile._fields[: CachedFile._fields.index("origin")]
"""A prepared corpus never seeks in its source."""
_RECORDING_COLUMNS = Recording._fields[: Recording._fields.index("rate")]
"""Nor does it read its source's sensor files again."""
_SHARDS = "shards"
_RATE_NOTE = ".sample-rate"


def is_prepared(path: Path) -> bool:
    return (path / _INDEX).is_file()


def prepared_rate(folder: Path) -> int:
    return int(_read(folder)["sample_rate"])


def prepared_scale(folder: Path) -> float | None:
    scale: float | None = _read(folder)["sensor_scale"]
    return scale


def shard_store(source: Path, out: Path, rate: int) -> AudioCache:
    """Where `prepare` decodes to. What an earlier attempt finished there is kept."""
    if is_prepared(source):
        raise WavesmithError(f"{source}: is already prepared.")
    refuse_inside(out, [source])
    note = out / _SHARDS / _RATE_NOTE
    # The note is written first and the index last, so the note alone marks an attempt that was cut short.
    if not note.is_file():
        claim_folder(out, _INDEX)
    if is_prepared(out) and read_json(out / _INDEX).get("source") != str(source.resolve()):
        raise WavesmithError(f"{out}: holds another corpus. Choose a new or empty folder for --out.")
    remove_abandoned_partials(out.glob(".*"))
    begun_at = read_json(note) if note.is_file() else SAMPLE_RATE
    if begun_at != rate and any(note.parent.glob("*.json")):
        raise WavesmithError(f"{out}: was prepared at {begun_at:,} Hz. Choose a new or empty folder for --out.")
    write_json(note, rate)
    return AudioCache(source, rate, out / _SHARDS)


def write_index(out: Path, listing: Listing, files: Sequence[CachedFile], rate: int) -> None:
    """As columns, which load several times faster than rows."""
    index = {
        "format": FORMAT,
        "sample_rate": rate,
        "sensor_scale": max((recording.scale for recording in listing.recordings), default=0) or None,
        "warnings": listing.warnings,
        "source": str(listing.source.resolve()),
        "from_folders": listing.from_folders,
        "label_order": listing.label_order,
        "problems": listing.problems,
        "recordings": {name: [getattr(r, name) for r in listing.recordings] for name in _RECORDING_COLUMNS},
        "files": {name: [getattr(file, name) for file in files] for name in _FILE_COLUMNS},
    }
    write_json(out / _INDEX, index, indent=None)


def _read(folder: Path) -> dict[str, Any]:
    return {"sample_rate": SAMPLE_RATE, "sensor_scale": None} | migrated(
        read_json(folder / _INDEX), CORPUS_MIGRATIONS, folder / _INDEX
    )


def read_index(folder: Path, rate: int, sensor_scale: float = 0.0) -> tuple[Listing, list[CachedFile]]:
    index = _read(folder)
    if index["sample_rate"] != rate:
        raise WavesmithError(
            f"{folder}: holds audio at {index['sample_rate']} Hz, and the model works at {rate} Hz. "
            "Give the same --sample-rate to prepare and to train; from_arrays takes it as `model_rate`."
        )
    if sensor_scale and sensor_scale != (index["sensor_scale"] or 1):
        raise WavesmithError(f"{folder}: was packed at another scale than the model's sensor data. Give the files.")
    try:
        columns = index["files"]
        places = {shard: str(folder.resolve() / _SHARDS / Path(shard).name) for shard in set(columns["shard"])}
        columns["shard"] = [places[shard] for shard in columns["shard"]]
        files = list(map(CachedFile, *(columns[name] for name in _FILE_COLUMNS)))
        recordings = list(map(Recording, *(index["recordings"][name] for name in _RECORDING_COLUMNS)))
        ends = dict.fromkeys(places.values(), 0)
        for file, _ in zip(files, recordings, strict=True):
            ends[file.shard] = max(ends[file.shard], file.offset + file.length)
        problems = [Problem(*problem) for problem in index["problems"]]
        listing = Listing(folder, recordings, problems, index["label_order"], index["from_folders"], index["warnings"])
    except (KeyError, TypeError, ValueError) as error:
        raise WavesmithError(f"{folder / _INDEX}: is damaged ({error!r}). Run `wavesmith prepare` again.") from error
    for shard, end in ends.items():
        path = Path(f"{shard}.samples")
        if not path.is_file() or path.stat().st_size < end * SAMPLE_TYPE().itemsize:
            raise WavesmithError(f"{path}: is missing or cut short. Run `wavesmith prepare` again.")
    return listing, files


def pack_arrays(
    clips: Sequence[Any],
    sample_rate: int,
    rate: int,
    labels: Sequence[object] | None,
    speakers: Sequence[object] | None,
    sessions: Sequence[object] | None,
) -> Path:
    """A prepared corpus in the cache, named by its content."""
    columns = [[""] * len(clips) if column is None else _as_text(column) for column in (labels, speakers, sessions)]
    if not len(clips) or any(len(column) != len(clips) for column in columns):
        raise WavesmithError("Expected at least one clip, and as many labels, speakers or sessions as clips.")
    recordings = []
    files = []
    contents = []
    offset = 0
    for number, (clip, label, speaker, session) in enumerate(zip(clips, *columns, strict=True)):
        try:
            opened = open_audio(clip, sample_rate, rate)
            samples = np.concatenate(list(opened.blocks))
            if len(samples) < MIN_SECONDS * rate or is_silent(samples):
                raise AudioError(number, "silent", f"is silent, or shorter than {MIN_SECONDS} s")
        except AudioError as error:
            raise AudioError(f"Clip {number}", error.kind, error.cause) from None
        contents.append(samples.tobytes())
        recordings.append(Recording(str(number), str(number), label, speaker, session))
        source_rate = opened.file.source_rate if opened.file else sample_rate
        files.append(CachedFile("", "arrays", offset, len(samples), source_rate, 1, digest(contents[-1])))
        offset += len(samples)
    out = cache_root() / "arrays" / digest(ascii((recordings, files)).encode())
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):
        with atomic_write(out / _SHARDS / "arrays.samples") as shard:
            shard.writelines(contents)
        write_index(out, Listing(out, recordings), files, rate)
    return out


def _as_text(column: Iterable[Any]) -> list[str]:
    """An element of a tensor would print as `tensor(3)`. None and NaN leave a clip unlabelled."""
    return [cell_text(as_array(value).squeeze()[()] if hasattr(value, "shape") else value) for value in column]
