"""Turns as clips to enrol: those of RTTM files and reviews, and the part of each in which nobody else speaks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from wavesmith.apps.diarization.evaluation import by_recording, files_ending
from wavesmith.data.formats.decisions import read_review
from wavesmith.data.formats.results import Row
from wavesmith.data.formats.rttm import as_field, read_rttm
from wavesmith.data.recording import Listing, ReadOptions, Recording
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError
from wavesmith.outputs import is_as_written


def rttm_files(data: Path) -> list[Path]:
    """In a folder, an RTTM file counts unless it is as `diarize` left it."""
    if data.is_dir():
        return [path for path in files_ending(".rttm", data) if not is_as_written(path)]
    return [data] if data.suffix.lower() == ".rttm" else []


def list_turns(data: Path, files: Sequence[Path], known: Collection[str]) -> Listing:
    """The audio is in that folder, or in the RTTM file's. A `known` name gets back the spaces that RTTM cannot hold."""
    audio = list_recordings(data if data.is_dir() else data.parent, ReadOptions(plain_folders=True))
    listing = Listing(data, [])
    turns = by_recording(files, read_rttm, audio.recordings, listing.problems)
    spellings = {as_field(name): name for name in known} | {name: name for name in known}
    for recording in audio.recordings:
        for turn in turns.get(recording.id, ()):
            name = spellings.get(turn.speaker, turn.speaker)
            start, end = (round(seconds, 3) for seconds in (turn.start, turn.end))
            place = f"{recording.id}#{start:.10g}-{end:.10g}"
            listing.recordings.append(Recording(place, recording.path, speaker=name, start=start, end=end))
    return listing


def list_confirmed(table: Path) -> tuple[Listing, list[Recording]]:
    """The rows of a reviewed table that were marked yes, and those not judged, in which someone else may speak."""
    review = read_review(table)
    rows = review.confirmed()
    if not rows:
        raise WavesmithError(f"{table}: no row has the verdict yes yet. Review some rows first.")
    sources = {row.source_path for row in rows}
    unknown = [_as_clip(row, table) for row in review.unknown() if row.source_path in sources]
    return Listing(table, [_as_clip(row, table) for row in rows]), unknown if review.results.kind == "turns" else []


def _as_clip(row: Row, table: Path) -> Recording:
    name = row.path if row.start is None else f"{row.path}#{row.start:.10g}-{row.end:.10g}"
    return row.recording(table)._replace(id=name, label="", speaker=row.label)


def without_overlaps(recordings: Sequence[Recording], unknown: Sequence[Recording] = ()) -> Iterator[Recording]:
    """Each segment is cut to its longest part in which nobody else speaks, which may be of no length."""
    by_track = defaultdict(list)
    for recording in (*recordings, *unknown):
        if recording.end is not None:
            by_track[recording.track, recording.in_samples].append(recording)
    spans = {key: np.array([(turn.start, turn.end) for turn in turns]) for key, turns in by_track.items()}
    for recording in recordings:
        if recording.end is None:
            yield recording
            continue
        key = (recording.track, recording.in_samples)
        overlapping = np.flatnonzero((spans[key][:, 0] < recording.end) & (spans[key][:, 1] > recording.start))
        others = [spans[key][row].tolist() for row in overlapping if by_track[key][row].speaker != recording.speaker]
        start, end = _longest_gap(recording.start, recording.end, sorted(others))
        yield recording._replace(start=start, end=end)


def _longest_gap(start: float, end: float, others: Sequence[Sequence[float]]) -> tuple[float, float]:
    gaps = [(start, start)]
    for first, last in [*others, (end, end)]:
        gaps.append((start, first))
        start = max(start, last)
    return max(gaps, key=lambda gap: gap[1] - gap[0])
