"""Recordings, opened for diarization: channel by channel, and on the file's own clock."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from wavesmith.apps.diarization.tape import Tape, taped
from wavesmith.audio.arrays import as_array, from_array
from wavesmith.audio.clips import Audio, open_audio
from wavesmith.audio.decode import MAX_CHANNELS, SAMPLE_RATE, AudioFile
from wavesmith.data.corpus import segment_slice
from wavesmith.data.prepared import is_prepared
from wavesmith.data.recording import Listing, Problem, ReadOptions, Recording, open_track
from wavesmith.data.sources import list_recordings
from wavesmith.errors import AudioError, WavesmithError, some_of

Channels = Literal["auto", "mix", "split"]

_MOST_CHANNELS_EXAMINED = 8
"""Each is decoded by itself. More are usually one array of microphones."""


@dataclass(frozen=True)
class Source:
    name: str
    tapes: list[Tape]
    """One for each channel, or one of their mix."""
    start: float = 0.0
    warnings: tuple[str, ...] = ()

    @property
    def end(self) -> float:
        return self.start + self.tapes[0].length / SAMPLE_RATE


@contextmanager
def opened(audio: Audio, sample_rate: int, channels: Channels) -> Iterator[Source]:
    if hasattr(audio, "__len__") and not isinstance(audio, str | bytes | bytearray | memoryview):
        audio = as_array(audio)
    if isinstance(audio, np.ndarray) and audio.ndim == 2 and len(audio) and _is_taken_apart(audio.shape[1], channels):
        with ExitStack() as stack:
            yield Source("the array", [stack.enter_context(taped([from_array(row, sample_rate)])) for row in audio.T])
        return
    clip = open_audio(audio, sample_rate)
    with _decoded(clip.name, clip.blocks, channels) as (source, _):
        yield source


def listed(inputs: Sequence[str | Path]) -> Listing:
    """All that files, folders and manifests hold."""
    whole = Listing(Path(), [])
    for source in inputs:
        if not Path(source).exists():
            raise WavesmithError(f"{source}: no such file or folder.")
        if is_prepared(Path(source)):
            raise WavesmithError(f"{source}: is a prepared corpus, which keeps no file's times. Give the recordings.")
        try:
            listing = list_recordings(source, ReadOptions(plain_folders=True))
        except WavesmithError as error:
            whole.problems.append(Problem(str(source), "broken", str(error).removeprefix(f"{source}: ")))
            continue
        whole.recordings.extend(listing.recordings)
        whole.problems.extend(listing.problems)
        whole.warnings.extend(listing.warnings)
    if repeated := [name for name, count in Counter(r.id for r in whole.recordings).items() if count > 1]:
        raise WavesmithError(f"Two inputs hold the id {some_of(repeated)}. Give their parent folder, or one at a time.")
    return whole


def each_opened(recordings: Sequence[Recording], channels: Channels) -> Iterator[Source | Problem]:
    """Each is open until the next is asked for. A file is decoded once, so its segments come together."""
    by_track: dict[str, list[Recording]] = {}
    for recording in recordings:
        by_track.setdefault(recording.track, []).append(recording)
    for track, members in by_track.items():
        try:
            with _decoded(members[0].path, open_track(track), channels) as (whole, rate):
                yield from (_part(whole, recording, rate) for recording in members)
        except AudioError as error:
            yield from (Problem(recording.id, error.kind, error.cause) for recording in members)


def _part(whole: Source, recording: Recording, source_rate: int) -> Source | Problem:
    try:
        samples = segment_slice(recording, whole.tapes[0].length, source_rate)
    except AudioError as error:
        return Problem(recording.id, error.kind, error.cause)
    tapes = [tape.part(samples) for tape in whole.tapes]
    return Source(recording.id, tapes, samples.start / SAMPLE_RATE, whole.warnings)


@contextmanager
def _decoded(name: str, blocks: Iterable[np.ndarray], channels: Channels) -> Iterator[tuple[Source, int]]:
    """With the file's own sample rate."""
    with ExitStack() as stack:
        if not isinstance(blocks, AudioFile):
            yield Source(name, [stack.enter_context(taped(blocks))]), SAMPLE_RATE
            return
        count = blocks.header().channels if blocks.channel is None else 1
        is_apart = _is_taken_apart(count, channels)
        files = [replace(blocks, channel=channel) for channel in range(count)] if is_apart else [blocks]
        tapes = [stack.enter_context(taped(file)) for file in files]
        warnings = (f"{name}: {files[0].warning}.",) if files[0].warning else ()
        yield Source(name, tapes, 0.0, warnings), files[0].source_rate


def _is_taken_apart(count: int, channels: Channels) -> bool:
    return 1 < count <= {"auto": _MOST_CHANNELS_EXAMINED, "mix": 1, "split": MAX_CHANNELS}[channels]
