"""Recordings that are decoded as they are needed, and of which no copy stays."""

import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, SAMPLE_TYPE, is_silent
from wavesmith.data.cache import stamp_of
from wavesmith.data.corpus import segment_slice, too_short
from wavesmith.data.recording import Problem, Recording, open_track
from wavesmith.data.workers import decoding_pool, is_worth_a_pool
from wavesmith.errors import AudioError, WavesmithError

_SMALL_FILE_BYTES = 2_000_000
"""Up to a quarter of an hour, in Opus. Such a file is decoded whole, and a larger one as a stream."""
_JOB_BYTES = 1_000_000
_JOB_FILES = 100
_JOBS_AHEAD_A_WORKER = 3


class _Decoded(NamedTuple):
    samples: np.ndarray
    rate: int
    source_rate: int
    warning: str


def read_clips(
    recordings: Sequence[Recording], problems: list[Problem], warnings: list[str], rate: int = SAMPLE_RATE
) -> Iterator[Clip]:
    """Each track is decoded once, so its segments come together. Faults found on the way are added to the lists."""
    by_track = defaultdict(list)
    for recording in recordings:
        by_track[recording.track].append(recording)
    sizes = {track: int(stamp_of(track).partition(":")[0]) for track in by_track}
    small = {track: size for track, size in sizes.items() if size <= _SMALL_FILE_BYTES}
    for track, decoded in _decoded_ahead(small, rate):
        yield from _cut(by_track.pop(track), decoded, problems, warnings)
    for track, members in by_track.items():
        if any(recording.is_segment for recording in members):
            yield from _cut(members, _decode_to_disk(track, rate), problems, warnings)
        else:
            yield from (Clip(recording.id, open_track(track, rate), rate=rate) for recording in members)


def _cut(
    recordings: list[Recording], decoded: _Decoded | AudioError, problems: list[Problem], warnings: list[str]
) -> Iterator[Clip]:
    if isinstance(decoded, AudioError):
        problems += [Problem(recording.id, decoded.kind, decoded.cause) for recording in recordings]
        return
    if decoded.warning:
        warnings.append(f"{recordings[0].path}: {decoded.warning}.")
    for recording in recordings:
        try:
            samples = decoded.samples[segment_slice(recording, len(decoded.samples), decoded.source_rate, decoded.rate)]
            if len(samples) < MIN_SECONDS * decoded.rate:
                raise too_short(recording, MIN_SECONDS)
            if is_silent(samples):
                raise AudioError(recording.id, "silent", "is silent")
        except AudioError as error:
            problems.append(Problem(recording.id, error.kind, error.cause))
        else:
            yield Clip(recording.id, [samples], rate=decoded.rate)


def _decode(tracks: list[str], rate: int) -> list[_Decoded | AudioError]:
    results: list[_Decoded | AudioError] = []
    for track in tracks:
        audio = open_track(track, rate)
        try:
            samples = np.concatenate(list(audio))
        except AudioError as error:
            results.append(error)
        else:
            results.append(_Decoded(samples, rate, audio.source_rate, audio.warning))
    return results


def _decode_to_disk(track: str, rate: int) -> _Decoded | AudioError:
    """Into a file that has no name, and so vanishes however the process ends."""
    audio = open_track(track, rate)
    try:
        with tempfile.TemporaryFile() as file:
            file.writelines(block.tobytes() for block in audio)
            file.flush()
            samples = np.memmap(file, SAMPLE_TYPE, mode="r").view(np.ndarray)
    except AudioError as error:
        return error
    except OSError as error:
        raise WavesmithError(f"{tempfile.gettempdir()}: cannot be written: {error.strerror}.") from error
    return _Decoded(samples, rate, audio.source_rate, audio.warning)


def _decoded_ahead(sizes: dict[str, int], rate: int) -> Iterator[tuple[str, _Decoded | AudioError]]:
    waiting = deque(_jobs(sizes))
    if is_worth_a_pool(sizes.values()):
        running: deque[Future[list[_Decoded | AudioError]]] = deque()
        # If a worker dies, what is left is decoded below.
        with decoding_pool(len(waiting)) as (pool, workers), suppress(BrokenExecutor):
            while waiting:
                for job in islice(waiting, len(running), _JOBS_AHEAD_A_WORKER * workers):
                    running.append(pool.submit(_decode, job, rate))
                results = running.popleft().result()
                yield from zip(waiting.popleft(), results, strict=True)
    for job in waiting:
        yield from zip(job, _decode(job, rate), strict=True)


def _jobs(sizes: dict[str, int]) -> Iterable[list[str]]:
    job: list[str] = []
    held = 0
    for track, size in sizes.items():
        job.append(track)
        held += size
        if held >= _JOB_BYTES or len(job) == _JOB_FILES:
            yield job
            job = []
            held = 0
    if job:
        yield job
