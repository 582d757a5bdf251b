"""Decoded audio on disk, so that each file is decoded once.

A source has one cache folder. It holds shards: NAME.samples is float16 audio end to end, and NAME.json says
which files are in it. A shard counts once its JSON exists, so an interrupted build keeps what it finished.
"""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from wavesmith.audio.decode import SAMPLE_TYPE, AudioFile
from wavesmith.console import note, tracked
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.files import atomic_write, read_json, write_json

_VERSION = 1
_SAMPLE_BYTES = np.dtype(SAMPLE_TYPE).itemsize
_WORTH_A_POOL_BYTES = 4_000_000
_FILES_FOR_A_POOL = 300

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
    problem_kind: str = ""
    problem: str = ""


class AudioCache:
    def __init__(self, source: Path) -> None:
        root = Path(os.environ.get("WAVESMITH_CACHE") or user_cache_path("wavesmith"))
        self.folder = root / f"audio-{_VERSION}" / digest(os.fsencode(source.resolve()))
        self._mapped = lru_cache(maxsize=128)(self._map)  # each map holds a file descriptor

    def update(self, paths: Sequence[str]) -> dict[str, CachedFile]:
        """Decode the files that are new or changed, and describe them all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        stamps = {path: _stamp(path) for path in paths}
        with FileLock(self.folder / ".lock"):
            files = {path: file for path, file in self._stored() if stamps.get(path) == file.stamp}
            self._remove_shards_except({file.shard for file in files.values()})
            if stale := [path for path in stamps if path not in files]:
                files |= self._decode(stale, stamps)
        return files

    def samples(self, file: CachedFile) -> np.ndarray:
        """A read-only view of a file's samples."""
        return self._mapped(file.shard)[file.offset : file.offset + file.length]

    def derive(self, shard: str, files: Sequence[CachedFile], change: Change) -> list[CachedFile]:
        """The files with their samples changed, which is done once for each `shard`: a name of the form KIND/KEY."""
        index, out = self.folder / f"{shard}.json", self.folder / f"{shard}.samples"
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
        return np.memmap(self.folder / f"{shard}.samples", SAMPLE_TYPE, mode="r").view(np.ndarray)

    def _stored(self) -> Iterator[tuple[str, CachedFile]]:
        for index in sorted(self.folder.glob("*.json")):
            try:
                files = {path: CachedFile(*fields) for path, fields in read_json(index).items()}
                size = index.with_suffix(".samples").stat().st_size
            except (WavesmithError, OSError):
                continue  # a damaged shard is decoded again
            if size == _SAMPLE_BYTES * sum(file.length for file in files.values()):
                yield from files.items()

    def _remove_shards_except(self, live: set[str]) -> None:
        for path in self.folder.iterdir():
            if path.stem not in live and path.name != ".lock" and path.is_file():
                path.unlink()

    def _decode(self, paths: list[str], stamps: dict[str, str]) -> dict[str, CachedFile]:
        # loky, unlike multiprocessing, neither forks torch's threads nor runs the caller's script again.
        import loky

        size = sum(int(stamps[path].partition(":")[0]) for path in paths)
        if size < _WORTH_A_POOL_BYTES and len(paths) < _FILES_FOR_A_POOL:
            return _write_shard(self.folder, paths)
        workers = min(loky.cpu_count(), len(paths))
        note(f"Decoding {len(paths):,} files into {self.folder}")
        shard_files = int(np.clip(len(paths) // (8 * workers), 1, 10_000))
        jobs = [paths[start : start + shard_files] for start in range(0, len(paths), shard_files)]
        files: dict[str, CachedFile] = {}
        pool = loky.ProcessPoolExecutor(workers, timeout=10)
        try:
            for shard in tracked(pool.map(_write_shard, [self.folder] * len(jobs), jobs), "Decoding", len(jobs)):
                files |= shard
        finally:
            pool.shutdown(kill_workers=len(files) < len(paths))
        return files


def digest(content: bytes) -> str:
    return _hasher(content).hexdigest()


def _hasher(content: bytes = b"") -> "hashlib.blake2b":
    return hashlib.blake2b(content, digest_size=8)


def _stamp(path: str) -> str:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return "0"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _write_shard(folder: Path, paths: list[str]) -> dict[str, CachedFile]:
    shard = uuid.uuid4().hex
    with atomic_write(folder / f"{shard}.samples") as out:
        files = {path: _append(path, shard, out) for path in paths}
    write_json(folder / f"{shard}.json", files)
    return files


def _append(path: str, shard: str, out: BinaryIO) -> CachedFile:
    stamp, start, audio, hasher = _stamp(path), out.tell(), AudioFile(Path(path)), _hasher()
    try:
        for block in audio:
            out.write(content := block.tobytes())
            hasher.update(content)
    except AudioError as error:
        out.seek(start)
        out.truncate()
        return CachedFile(stamp, shard, problem_kind=error.kind, problem=error.cause)
    offset, length = start // _SAMPLE_BYTES, (out.tell() - start) // _SAMPLE_BYTES
    return CachedFile(stamp, shard, offset, length, audio.source_rate, audio.source_channels, hasher.hexdigest())
