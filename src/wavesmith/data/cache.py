"""Decoded audio on disk, so that each file is decoded once.

A source has one cache folder. It holds shards: NAME.samples is float16 audio end to end, and NAME.json says
which files are in it. A shard counts once its JSON exists, so an interrupted build keeps what it finished.
"""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from wavesmith.audio.decode import SAMPLE_TYPE, AudioFile, is_silent
from wavesmith.console import note, tracked, warn
from wavesmith.data.cache_size import check_room
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.files import atomic_write, read_json, write_json

_VERSION = 2
_SAMPLE_BYTES = np.dtype(SAMPLE_TYPE).itemsize
_WORTH_A_POOL_BYTES = 4_000_000
_FILES_FOR_A_POOL, _MOST_FILES_A_SHARD = 300, 2000
_ATTEMPTS = 3

Change = Callable[[np.ndarray], np.ndarray]


class CachedFile(NamedTuple):
    stamp: str
    """Size and times of the source file, which change with its content."""
    shard: str = ""
    offset: int = 0
    length: int = 0
    source_rate: int = 0
    source_channels: int = 0
    digest: str = ""
    is_silent: bool = False
    problem_kind: str = ""
    problem: str = ""


def cache_root() -> Path:
    return Path(os.environ.get("WAVESMITH_CACHE") or user_cache_path("wavesmith"))


class AudioCache:
    keeps_samples = True

    def __init__(self, source: Path, folder: Path | None = None) -> None:
        kind = "audio" if self.keeps_samples else "lengths"
        self.folder = folder or cache_root() / f"{kind}-{_VERSION}" / digest(os.fsencode(source.resolve()))
        self._mapped = lru_cache(maxsize=128)(self._map)  # each map holds a file descriptor

    def update(self, paths: Sequence[str]) -> dict[str, CachedFile]:
        """Decode the files that are new or changed, and describe them all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        stamps = {path: stamp_of(path) for path in paths}
        with FileLock(self.folder / ".lock"):
            stored = list(self._stored())
            files = {path: file for path, file in stored if stamps.get(path) == file.stamp}
            live = {file.shard for file in files.values()}
            for path, file in stored:  # another part of the same source may be in use
                if file.shard not in live and stamp_of(path) == file.stamp:
                    live.add(file.shard)
            self._remove_shards_except(live)
            if sizes := {path: int(stamp.partition(":")[0]) for path, stamp in stamps.items() if path not in files}:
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
        index, out = self.folder / f"{shard}.json", self.folder / f"{shard}.samples"
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            lengths = read_json(index) if index.exists() and out.exists() else []
            if not lengths or out.stat().st_size != _SAMPLE_BYTES * sum(lengths):
                with atomic_write(out) as stream:
                    changed = (change(self.samples(file)) for file in tracked(files, "Preparing", len(files)))
                    lengths = [stream.write(samples.tobytes()) // _SAMPLE_BYTES for samples in changed]
                write_json(index, lengths)
        places = zip(files, accumulate(lengths, initial=0), lengths, strict=False)
        return [file._replace(shard=shard, offset=offset, length=length) for file, offset, length in places]

    def _map(self, shard: str) -> np.ndarray:
        return np.memmap(_shard_path(self.folder, shard), SAMPLE_TYPE, mode="r").view(np.ndarray)

    def _stored(self) -> Iterator[tuple[str, CachedFile]]:
        for index in sorted(self.folder.glob("*.json")):
            try:
                files = {path: CachedFile(*fields) for path, fields in read_json(index).items()}
                size = index.with_suffix(".samples").stat().st_size
            except (WavesmithError, OSError):
                continue  # a damaged shard is decoded again
            if size == self.keeps_samples * _SAMPLE_BYTES * sum(file.length for file in files.values()):
                yield from files.items()

    def _remove_shards_except(self, live: set[str]) -> None:
        for path in self.folder.iterdir():
            if path.stem not in live and path.name != ".lock" and path.is_file():
                path.unlink()

    def _decode(self, sizes: dict[str, int]) -> dict[str, CachedFile]:
        paths, write = list(sizes), partial(_write_shard, self.folder, self.keeps_samples)
        if sum(sizes.values()) < _WORTH_A_POOL_BYTES and len(paths) < _FILES_FOR_A_POOL:
            return write(paths)
        if self.keeps_samples:
            note(f"Decoding {len(paths):,} files into {self.folder}, where they need {check_room(self.folder, sizes)}")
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


@lru_cache(maxsize=4096)  # joining the path would double the cost of reading a crop
def _shard_path(folder: Path, shard: str) -> str:
    """A prepared corpus names its shards by absolute paths."""
    return str(folder / f"{shard}.samples")


def _in_workers(
    write: Callable[[list[str]], dict[str, CachedFile]], paths: list[str]
) -> Iterator[dict[str, CachedFile]]:
    # loky, unlike multiprocessing, neither forks torch's threads nor runs the caller's script again.
    import loky

    workers = min(loky.cpu_count(), len(paths))
    shard_files = int(np.clip(len(paths) // (8 * workers), 1, _MOST_FILES_A_SHARD))
    jobs = [paths[start : start + shard_files] for start in range(0, len(paths), shard_files)]
    pool = loky.ProcessPoolExecutor(workers, timeout=10)
    try:
        yield from tracked(pool.map(write, jobs), "Decoding", len(jobs))
    finally:
        pool.shutdown(kill_workers=True)


def digest(content: bytes) -> str:
    return _hasher(content).hexdigest()


def _hasher(content: bytes = b"") -> "hashlib.blake2b":
    return hashlib.blake2b(content, digest_size=8)


def stamp_of(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would triple the cost)
    except (OSError, ValueError):
        return "0"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _write_shard(folder: Path, keep_samples: bool, paths: list[str]) -> dict[str, CachedFile]:
    shard = uuid.uuid4().hex
    with atomic_write(folder / f"{shard}.samples") as out:
        files = {path: _append(path, shard, out, keep_samples) for path in paths}
    write_json(folder / f"{shard}.json", files, indent=None)
    return files


def _append(path: str, shard: str, out: BinaryIO, keep_samples: bool) -> CachedFile:
    stamp, start, audio, hasher = stamp_of(path), out.tell(), AudioFile(Path(path)), _hasher()
    length, silent = 0, True
    try:
        for block in audio:
            hasher.update(content := block.tobytes())
            out.write(content if keep_samples else b"")
            length, silent = length + len(block), silent and is_silent(block)
    except AudioError as error:
        out.seek(start)
        out.truncate()
        return CachedFile(stamp, shard, problem_kind=error.kind, problem=error.cause)
    source = (audio.source_rate, audio.source_channels, hasher.hexdigest())
    return CachedFile(stamp, shard, start // _SAMPLE_BYTES, length, *source, silent)
