"""Prepared corpora: shards of decoded audio and an index, which need neither the source nor a cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, SAMPLE_TYPE, from_array, is_silent
from wavesmith.data.cache import AudioCache, CachedFile, cache_root, digest
from wavesmith.data.recording import Listing, Problem, Recording
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.files import atomic_write, read_json, write_json

PREPARED_FORMAT = 1
_INDEX, _SHARDS = "wavesmith-corpus.json", "shards"


def is_prepared(path: Path) -> bool:
    return (path / _INDEX).is_file()


def shard_store(source: Path, out: Path) -> AudioCache:
    """Where `prepare` decodes to. What an earlier attempt finished there is kept."""
    if out.is_file() or (out.is_dir() and {path.name for path in out.glob("[!.]*")} - {_INDEX, _SHARDS}):
        raise WavesmithError(f"{out}: exists and holds other work. Choose a new or empty folder for --out.")
    if is_prepared(out) and read_json(out / _INDEX).get("source") != str(source.resolve()):
        raise WavesmithError(f"{out}: holds another corpus. Choose a new or empty folder for --out.")
    if is_prepared(source):
        raise WavesmithError(f"{source}: is already prepared.")
    return AudioCache(source, out / _SHARDS)


def write_index(out: Path, listing: Listing, files: Sequence[CachedFile]) -> None:
    """As columns, which load several times faster than rows."""
    index = {
        "format": PREPARED_FORMAT,
        "source": str(listing.source.resolve()),
        "from_folders": listing.from_folders,
        "label_order": listing.label_order,
        "problems": listing.problems,
        "recordings": dict(zip(Recording._fields, zip(*listing.recordings, strict=True), strict=True)),
        "files": dict(zip(CachedFile._fields, zip(*files, strict=True), strict=True)),
    }
    write_json(out / _INDEX, index, indent=None)


def read_index(folder: Path) -> tuple[Listing, list[CachedFile]]:
    index = read_json(folder / _INDEX)
    try:
        if index["format"] > PREPARED_FORMAT:
            raise WavesmithError(f"{folder}: was made by a newer Wavesmith. Upgrade to open it.")
        columns = index["files"]
        places = {shard: str(folder.resolve() / _SHARDS / Path(shard).name) for shard in set(columns["shard"])}
        columns["shard"] = [places[shard] for shard in columns["shard"]]
        files = list(map(CachedFile, *(columns[name] for name in CachedFile._fields)))
        recordings = list(map(Recording, *(index["recordings"][name] for name in Recording._fields)))
        ends = dict.fromkeys(places.values(), 0)
        for file, _ in zip(files, recordings, strict=True):
            ends[file.shard] = max(ends[file.shard], file.offset + file.length)
        problems = [Problem(*problem) for problem in index["problems"]]
        listing = Listing(folder, recordings, problems, index["label_order"], index["from_folders"])
    except (KeyError, TypeError, ValueError) as error:
        raise WavesmithError(f"{folder / _INDEX}: is damaged ({error!r}). Run `wavesmith prepare` again.") from error
    for shard, end in ends.items():
        if not (path := Path(f"{shard}.samples")).is_file() or path.stat().st_size < end * SAMPLE_TYPE().itemsize:
            raise WavesmithError(f"{path}: is missing or cut short. Run `wavesmith prepare` again.")
    return listing, files


def pack_arrays(clips: Sequence[np.ndarray], sample_rate: int, **columns: Sequence[object] | None) -> Path:
    """A prepared corpus in the cache, named by its content. `columns` are label, speaker and session."""
    texts = {name: [str(value) for value in column] for name, column in columns.items() if column is not None}
    if not len(clips) or any(len(column) != len(clips) for column in texts.values()):
        raise WavesmithError("Expected at least one clip, and as many labels, speakers or sessions as clips.")
    recordings, files, contents, offset = [], [], [], 0
    for number, clip in enumerate(clips):
        try:
            samples = from_array(np.asarray(clip), sample_rate)
            if len(samples) < MIN_SECONDS * SAMPLE_RATE or is_silent(samples):
                raise AudioError(number, "silent", f"is silent, or shorter than {MIN_SECONDS} s")
        except AudioError as error:
            raise AudioError(f"Clip {number}", error.kind, error.cause) from None
        contents.append(samples.tobytes())
        own = {name: column[number] for name, column in texts.items()}
        recordings.append(Recording(str(number), str(number))._replace(**own))  # type: ignore[arg-type]
        files.append(CachedFile("", "arrays", offset, len(samples), sample_rate, 1, digest(contents[-1])))
        offset += len(samples)
    out = cache_root() / "arrays" / digest(ascii((recordings, files)).encode())
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):
        with atomic_write(out / _SHARDS / "arrays.samples") as shard:
            shard.writelines(contents)
        write_index(out, Listing(out, recordings), files)
    return out
