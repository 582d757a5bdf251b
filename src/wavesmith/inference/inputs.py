"""The INPUT... of an audio operation: files, folders and manifests as items of work, and those items as clips."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, zip_longest
from pathlib import Path

import numpy as np

from wavesmith.audio.ahead import decoded_ahead
from wavesmith.audio.clips import Blocks, Clip, file_clip
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_TYPE, AudioFile, is_silent
from wavesmith.audio.sensor_rates import stated_rate
from wavesmith.audio.sensors import SENSOR_SUFFIXES, has_sensor_suffix
from wavesmith.audio.synthetic import Voice
from wavesmith.audio.tape import Tape
from wavesmith.console import tracked
from wavesmith.data.cache import AudioCache, CachedFile, stamp_of
from wavesmith.data.corpus import Corpus, segment_slice, too_short
from wavesmith.data.formats.sensor_files import walk_recordings
from wavesmith.data.prepared import is_prepared, read_index
from wavesmith.data.recording import Problem, ReadOptions, Recording
from wavesmith.data.sources import list_recordings
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.lanes import has_spare_core, stoppable
from wavesmith.inference.work import Findings, Item
from wavesmith.notices import as_notice

_JOB_SECONDS = 120
_MOST_ITEMS_A_JOB = 100
_LONG_FILE_COST = 8
"""Such a file is worth the half second that a decoding process takes to start."""
# A file's size stands for its length, since opening every file would double the time of a rerun.
_LOSSLESS_BYTES_A_SECOND = 24_000
_LOSSY_BYTES_A_SECOND = 3_000
_LOSSLESS = (".wav", ".flac", ".aif", ".aiff", ".w64", ".sph", ".wv", ".au", *SENSOR_SUFFIXES)


def list_items(
    inputs: Sequence[str | Path],
    findings: Findings,
    rate: int,
    channel: int | None = None,
    keep_cells: bool = False,
    scale: float = 0.0,
) -> Iterator[Item]:
    """Nothing is decoded, and a folder is not held in memory. `channel` is read of every recording."""
    for source in inputs:
        if not Path(source).exists():
            raise WavesmithError(f"{source}: no such file or folder.")
    is_rate_unused = bool(stated_rate())
    for source in inputs:
        listed = _listed(source, findings, rate, keep_cells, scale)
        for item in items_of(((on_channel(each, packed, channel), packed) for each, packed in listed), findings):
            is_rate_unused = is_rate_unused and not has_sensor_suffix(item.file)
            yield item
    if is_rate_unused and not findings.problems:
        raise WavesmithError("--rate is for sensor files and for standard input. An audio file states its own rate.")


def on_channel(recording: Recording, packed: CachedFile | None, channel: int | None) -> Recording:
    if channel is None:
        return recording
    if packed or recording.channel not in (None, channel):
        raise WavesmithError(f"--channel: the input has already settled which channel of {recording.id} is read.")
    return recording._replace(channel=channel)


def items_of(recordings: Iterable[tuple[Recording, CachedFile | None]], findings: Findings) -> Iterator[Item]:
    """Each comes with the place of its samples, if it is in a prepared corpus."""
    for recording, packed in recordings:
        stamp = packed.digest if packed else stamp_of(recording.path)
        if stamp == "0":
            findings.problems.append(Problem(recording.id, "missing", "no such file"))
        else:
            yield _item(recording.as_read(), packed, stamp)


def recording_of(item: Item) -> Recording:
    return Recording(*item.content[0])


def read_clips(
    items: Iterable[Item], rate: int, least_rate: int, takes_silence: bool, scale: float = 0.0
) -> Iterator[Clip]:
    """One for each item. A clip is decoded as it is read, and raises an AudioError then if it is of no use."""
    for (path, given_rate), members in groupby(items, lambda item: (item.group, recording_of(item).rate)):
        file = AudioFile(Path(path), rate=rate, least_rate=least_rate, given_rate=given_rate, scale=scale)
        decoded = cache(partial(_decoded, file))
        for item in members:
            recording = recording_of(item)
            if item.content[1]:
                clip = _packed_clip(recording, CachedFile(*item.content[1]), rate)
            elif recording.is_segment:
                clip = _segment_clip(recording, file, decoded)
            else:
                track = replace(file, channel=recording.channel)
                clip = file_clip(recording.id, track)
                if item.cost > _LONG_FILE_COST and has_spare_core():
                    clip = replace(clip, blocks=Blocks(partial(decoded_ahead, track)))
            yield replace(clip, blocks=Blocks(partial(_usable, clip.blocks, recording, rate, takes_silence)))


def clips_of(corpus: Corpus, rows: Sequence[int] | None = None) -> Iterator[Clip]:
    for row in tracked(range(len(corpus)), "Recordings", len(corpus)) if rows is None else rows:
        yield Clip(corpus.recordings[row].id, [corpus.samples(row)], is_accepted=True, rate=corpus.rate)


def synthetic_clips() -> list[Clip]:
    random = np.random.default_rng(0)
    return [Clip("synthetic", [Voice.draw(random).speak(s, random).astype(SAMPLE_TYPE)]) for s in (0.4, 1, 2.3, 3, 7)]


def _listed(
    source: str | Path, findings: Findings, rate: int, keep_cells: bool, scale: float
) -> Iterator[tuple[Recording, CachedFile | None]]:
    """Each recording, with the place of its samples if it is in a prepared corpus."""
    folder = Path(source)
    files: Sequence[CachedFile] = ()
    try:
        if is_prepared(folder):
            listing, files = read_index(folder, rate, scale)
        elif folder.is_dir() and not (folder / "wav.scp").is_file():
            yield from ((recording, None) for recording in _in_folder(folder, findings.problems))
            return
        else:
            listing = list_recordings(source, ReadOptions(plain_folders=True, keep_cells=keep_cells))
    except WavesmithError as error:  # A shell pattern may take a README.txt along.
        findings.problems.append(Problem(str(source), "broken", str(error).removeprefix(f"{source}: ")))
        return
    findings.problems += listing.problems
    findings.notices += [as_notice(warning, "listing") for warning in listing.warnings]
    yield from zip_longest(listing.recordings, files)


def _in_folder(folder: Path, problems: list[Problem]) -> Iterator[Recording]:
    is_empty = True
    for path, name in walk_recordings(
        folder.resolve(), lambda name, cause: problems.append(Problem(name, "missing", cause))
    ):
        is_empty = False
        yield Recording(name, path)
    if is_empty:
        raise WavesmithError("holds no recordings. Give a folder of audio files, or a manifest.")


def _item(recording: Recording, packed: CachedFile | None, stamp: str) -> Item:
    if packed:
        seconds = packed.length / 16_000
    elif recording.end is not None and not recording.in_samples:
        seconds = recording.end - recording.start
    else:
        is_lossless = recording.path.lower().endswith(_LOSSLESS)
        seconds = int(stamp.partition(":")[0]) / (_LOSSLESS_BYTES_A_SECOND if is_lossless else _LOSSY_BYTES_A_SECOND)
    place = f"{recording.path} {recording.start} {recording.end} {recording.in_samples} {recording.channel}"
    if recording.rate:
        place += f" {recording.rate}"
    cost = max(seconds / _JOB_SECONDS, 1 / _MOST_ITEMS_A_JOB)
    return Item(recording.id, f"{stamp} {place}", recording.path, cost, (recording, packed), recording.path)


_Decoded = Callable[[int | None], tuple[Tape, AudioFile] | AudioError]


def _decoded(file: AudioFile, channel: int | None) -> tuple[Tape, AudioFile] | AudioError:
    """The error is returned, so that it too is cached for the file's other segments."""
    track = replace(file, channel=channel)
    try:
        tape = Tape.of(stoppable(track))
    except AudioError as error:
        return error
    file.warning = track.warning
    return tape, track


def _segment_clip(recording: Recording, file: AudioFile, decoded: _Decoded) -> Clip:
    def read() -> Tape:
        whole = decoded(recording.channel)
        if isinstance(whole, AudioError):
            raise whole
        tape, track = whole
        return tape.part(segment_slice(recording, tape.length, track.source_rate, file.rate))

    def split() -> list[Clip]:
        channels = range(file.header().channels if recording.channel is None else 0)
        return [_segment_clip(recording._replace(channel=channel), file, decoded) for channel in channels]

    start = recording.start / (max(file.header().rate, 1) if recording.in_samples else 1)
    return Clip(
        recording.id, Blocks(read), rate=file.rate, start=start, channel=recording.channel, file=file, split=split
    )


def _packed_clip(recording: Recording, packed: CachedFile, rate: int) -> Clip:
    def read() -> list[np.ndarray]:
        return [AudioCache(Path(packed.shard), rate).samples(packed)]

    start = recording.start / (packed.source_rate if recording.in_samples else 1)
    return Clip(recording.id, Blocks(read), is_accepted=True, rate=rate, start=start, channel=recording.channel)


def _usable(blocks: Iterable[np.ndarray], recording: Recording, rate: int, takes_silence: bool) -> Iterator[np.ndarray]:
    length = 0
    has_sound = False
    for block in stoppable(blocks):
        length += len(block)
        has_sound = has_sound or not is_silent(block)
        yield block
    if length < MIN_SECONDS * rate:
        raise too_short(recording, MIN_SECONDS)
    if not (has_sound or takes_silence):
        raise AudioError(recording.id, "silent", "is silent")
