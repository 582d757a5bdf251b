"""Decoded audio on disk, so that each file is decoded once.

A source has a cache folder for each sample rate. It holds shards: NAME.samples is float16 audio end to end, and
NAME.json says which files are in it. A shard counts once its JSON exists, so an interrupted build keeps what it did.
"""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE, SAMPLE_TYPE, is_silent
from wavesmith.console import note, tracked, warn
from wavesmith.data.cache_size import check_room
from wavesmith.data.cache_users import acquired, cache_root, keep_for
from wavesmith.data.recording import open_track, path_of
from wavesmith.data.workers import decoding_pool, is_worth_a_pool
from wavesmith.digests import digest, new_hasher
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.files import atomic_write, read_json, remove_abandoned_partials, write_bytes, write_json

CACHE_VERSION = 4
SOURCE_NOTE = "source.txt"
"""Its last line names the data that a cache folder was made from."""
_SHARD_FILE = re.compile(r"[0-9a-f]{32}\.(samples|json)")
_SAMPLE_BYTES = np.dtype(SAMPLE_TYPE).itemsize
_MOST_FILES_A_SHARD = 2000
_ATTEMPTS = 3

Change = Callable[[np.ndarray], np.ndarray]


class CachedFile(NamedTuple):
    stamp: str
    """Size and times of the source file, which change with its content."""
    shard: str = ""
    """Where the samples are. The cache that made this record knows how to read it."""
    offset: int = 0
    length: int = 0
    source_rate: int = 0
    source_channels: int = 0
    digest: str = ""
    is_silent: bool = False
    problem_kind: str = ""
    problem: str = ""
    warning: str = ""
    source_digest: str = ""
    """Of a file with several channels, its bytes. Each channel has its own `digest`, and this shows them to be kin."""
    origin: int | None = None
    """What seeking in the source file needs: see AudioFile."""


class AudioCache:
    keeps_samples = True
    version = CACHE_VERSION

    def __init__(self, source: Path, rate: int = SAMPLE_RATE, folder: Path | None = None) -> None:
        kind = "audio" if self.keeps_samples else "lengths"
        key = os.fsencode(source.resolve()) + (b"" if rate == SAMPLE_RATE else b"\0%d" % rate)
        self.rate = rate
        self.folder = folder or cache_root() / f"{kind}-{self.version}" / digest(key)
        self._source = None if folder else source.resolve()
        self._mapped = lru_cache(maxsize=128)(partial(_map, self.folder))  # each map holds a file descriptor
        self._is_kept = folder is not None
        if source.resolve().parent == (cache_root() / "arrays").resolve():
            keep_for(self, source.resolve())

    def update(self, tracks: Sequence[str]) -> dict[str, CachedFile]:
        """Decode the tracks that are new or changed, and describe them all."""
        stamps = {track: stamp_of(track) for track in tracks}
        with self._locked():
            if self._source:
                write_bytes(self.folder / SOURCE_NOTE, os.fsencode(self._source))
            stored = list(self._stored())
            files = {track: file for track, file in stored if stamps.get(track) == file.stamp}
            live = {file.shard for file in files.values()}
            for track, file in stored:  # another part of the same source may be in use
                if file.shard not in live and stamp_of(track) == file.stamp:
                    live.add(file.shard)
            self._remove_shards_except(live)
            sizes = {track: int(stamp.partition(":")[0]) for track, stamp in stamps.items() if track not in files}
            if sizes:
                files |= self._decode(sizes)
        return files

    def samples(self, file: CachedFile) -> np.ndarray:
        """A read-only view of a file's samples."""
        return self._mapped(file.shard)[file.offset : file.offset + file.length]

    def read_into(self, out: np.ndarray, file: CachedFile, start: int) -> int:
        """Copy those that fit, and count them. Unlike a view, this charges no pages to the process."""
        samples = out[: file.length - start]
        path = _shard_path(self.folder, file.shard)
        with suppress(OSError), open(path, "rb", buffering=0) as shard:  # noqa: PTH123
            shard.seek((file.offset + start) * _SAMPLE_BYTES)
            if shard.readinto(samples.data) == samples.nbytes:
                return len(samples)
        raise WavesmithError(f"{path}: was removed or cut short while in use. The same command resumes the run.")

    def derive(self, shard: str, files: Sequence[CachedFile], change: Change) -> list[CachedFile]:
        """The files with their samples changed, which is done once for each `shard`: a name of the form KIND/KEY."""
        index = self.folder / f"{shard}.json"
        out = self.folder / f"{shard}.samples"
        with self._locked():
            lengths = read_json(index) if index.exists() and out.exists() else []
            if not lengths or out.stat().st_size != _SAMPLE_BYTES * sum(lengths):
                with atomic_write(out) as stream:
                    changed = (change(self.samples(file)) for file in tracked(files, "Preparing", len(files)))
                    lengths = [stream.write(samples.tobytes()) // _SAMPLE_BYTES for samples in changed]
                write_json(index, lengths)
        places = zip(files, accumulate(lengths, initial=0), lengths, strict=False)
        return [file._replace(shard=shard, offset=offset, length=length) for file, offset, length in places]

    def _stored(self) -> Iterator[tuple[str, CachedFile]]:
        for index in sorted(self.folder.glob("*.json")):
            try:
                files = {path: CachedFile(*fields) for path, fields in read_json(index).items()}
                size = index.with_suffix(".samples").stat().st_size
            except (WavesmithError, OSError, TypeError, AttributeError):
                continue  # a damaged shard is decoded again
            if size == self.keeps_samples * _SAMPLE_BYTES * sum(file.length for file in files.values()):
                yield from files.items()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if not self._is_kept:
            keep_for(self, self.folder)
            self._is_kept = True
        lock = acquired(self.folder / ".lock")
        try:
            remove_abandoned_partials(self.folder.rglob(".*"))
            yield
        finally:
            lock.release()

    def _remove_shards_except(self, live: set[str]) -> None:
        for path in self.folder.iterdir():
            if _SHARD_FILE.fullmatch(path.name) and path.stem not in live:
                path.unlink()

    def _decode(self, sizes: dict[str, int]) -> dict[str, CachedFile]:
        paths = list(sizes)
        write = partial(_write_shard, self.folder, self.keeps_samples, self.rate)
        if not is_worth_a_pool(sizes.values()):
            return write(paths)
        if self.keeps_samples:
            room = check_room(self.folder, sizes, self.rate)
            note(f"Decoding {len(paths):,} files into {self.folder}, where they need {room}")
        else:
            note(f"Reading {len(paths):,} files once, for their lengths")
        files: dict[str, CachedFile] = {}
        for _ in range(_ATTEMPTS):
            try:
                for shard in _in_workers(write, paths):
                    files |= shard
                return files
            except BrokenExecutor:
                warn("A decoding worker died. Starting again from the files that were not finished.")
                paths = [path for path in paths if path not in files]
        raise WavesmithError(
            f"Decoding workers keep dying, at {paths[0]} or a file soon after it. Memory may be short. "
            "What was decoded is kept."
        )


def _map(folder: Path, shard: str) -> np.ndarray:
    return np.memmap(_shard_path(folder, shard), SAMPLE_TYPE, mode="r").view(np.ndarray)


@lru_cache(maxsize=4096)  # joining the path would double the cost of reading a crop
def _shard_path(folder: Path, shard: str) -> str:
    """A prepared corpus names its shards by absolute paths."""
    return str(folder / f"{shard}.samples")


def _in_workers(
    write: Callable[[list[str]], dict[str, CachedFile]], paths: list[str]
) -> Iterator[dict[str, CachedFile]]:
    with decoding_pool(len(paths)) as (pool, workers):
        shard_files = int(np.clip(len(paths) // (8 * workers), 1, _MOST_FILES_A_SHARD))
        jobs = [paths[start : start + shard_files] for start in range(0, len(paths), shard_files)]
        yield from tracked(pool.map(write, jobs), "Decoding", len(jobs))


def stamp_of(track: str) -> str:
    try:
        status = os.stat(path_of(track))  # noqa: PTH116 (pathlib would triple the cost)
    except (OSError, ValueError):
        return "0"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _write_shard(folder: Path, keep_samples: bool, rate: int, paths: list[str]) -> dict[str, CachedFile]:
    shard = uuid.uuid4().hex
    with atomic_write(folder / f"{shard}.samples") as out:
        files = {path: _append(path, shard, out, keep_samples, rate) for path in paths}
    write_json(folder / f"{shard}.json", files, indent=None)
    return files


def _append(track: str, shard: str, out: BinaryIO, keep_samples: bool, rate: int) -> CachedFile:
    stamp = stamp_of(track)
    start = out.tell()
    audio = open_track(track, rate)
    hasher = new_hasher()
    length = 0
    silent = True
    try:
        for block in audio:
            content = block.tobytes()
            hasher.update(content)
            if keep_samples:
                out.write(content)
            length += len(block)
            silent = silent and is_silent(block)
    except AudioError as error:
        out.seek(start)
        out.truncate()
        return CachedFile(stamp, shard, problem_kind=error.kind, problem=error.cause)
    source = (audio.source_rate, audio.source_channels, hasher.hexdigest())
    offset = start // _SAMPLE_BYTES
    file = CachedFile(stamp, shard, offset, length, *source, silent, warning=audio.warning, origin=audio.origin)
    if audio.source_channels == 1:
        return file
    with Path(path_of(track)).open("rb") as whole:
        return file._replace(source_digest=hashlib.file_digest(whole, new_hasher).hexdigest())
