"""The INPUT... of a command: files, folders and manifests."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.audio.synthetic import Voice
from wavesmith.console import tracked, warn
from wavesmith.data.corpus import Corpus, describe_problems, scan_corpus
from wavesmith.data.formats.manifests import MANIFEST_SUFFIXES
from wavesmith.data.prepared import is_prepared, prepared_rate, read_index
from wavesmith.data.recording import Listing, Problem, ReadOptions, Recording
from wavesmith.data.sources import list_recordings
from wavesmith.data.uncached import read_clips
from wavesmith.errors import AudioError, WavesmithError, some_of
from wavesmith.inference.pipeline import Pipeline

T = TypeVar("T")


class Results(dict[str, T]):
    """A result for each usable recording, by id."""

    problems: list[Problem]
    """The recordings that were left out, each with its `id`, `kind` and `cause`."""
    warnings: list[str]


def listed_ids(inputs: Sequence[str | Path], rate: int) -> list[str]:
    """Nothing is decoded."""
    return _open_inputs(inputs, [], [], rate)[0]


def manifest_cells(inputs: Sequence[str | Path]) -> dict[str, tuple[tuple[str, str], ...]]:
    """By id, the rows of those inputs that are manifests, or were prepared from one."""
    recordings = []
    for source in map(Path, inputs):
        if is_prepared(source):
            recordings += read_index(source, prepared_rate(source))[0].recordings
        elif source.suffix.lower() in MANIFEST_SUFFIXES:
            recordings += list_recordings(source, ReadOptions(keep_cells=True)).recordings
    return {recording.id: recording.cells for recording in recordings if recording.cells}


def clips_of(corpus: Corpus, rows: Sequence[int] | None = None) -> Iterator[Clip]:
    for row in tracked(range(len(corpus)), "Recordings", len(corpus)) if rows is None else rows:
        yield Clip(corpus.recordings[row].id, [corpus.samples(row)], is_accepted=True, rate=corpus.rate)


def synthetic_clips() -> list[Clip]:
    random = np.random.default_rng(0)
    return [Clip("synthetic", [Voice.draw(random).speak(s, random).astype(SAMPLE_TYPE)]) for s in (0.4, 1, 2.3, 3, 7)]


def run_inputs(inputs: Sequence[str | Path], pipeline: Pipeline[T]) -> Results[T]:
    """Nothing is cached. Unusable recordings are reported, and the rest go on."""
    problems: list[Problem] = []
    warnings: list[str] = []
    ids, clips = _open_inputs(inputs, problems, warnings, pipeline.rate)
    found = {}
    for clip, result in pipeline.attempt(tracked(clips, "Recordings", len(ids))):
        warnings += clip.warnings
        if isinstance(result, AudioError):
            problems.append(Problem(clip.name, result.kind, result.cause))
        else:
            found[clip.name] = result
    warn(*warnings)
    if not found:
        raise WavesmithError(f"No recording can be used. {describe_problems(problems)}")
    if problems:
        warn(describe_problems(problems, most=len(problems)))
    results = Results({name: found[name] for name in ids if name in found})
    results.problems = problems
    results.warnings = warnings
    return results


def _open_inputs(
    inputs: Sequence[str | Path], problems: list[Problem], warnings: list[str], rate: int
) -> tuple[list[str], Iterable[Clip]]:
    """The ids in their order, and the clips in any."""
    for source in inputs:
        if not isinstance(source, str | os.PathLike):
            raise WavesmithError(
                f"Expected a path, not {type(source).__name__}. Unpack a list of paths with *, "
                "and turn samples or bytes into DATA with from_arrays."
            )
        if not Path(source).exists():
            raise WavesmithError(f"{source}: no such file or folder.")
    recordings: list[Recording] = []
    ids: list[str] = []
    prepared = []
    for source in inputs:
        try:
            if is_prepared(Path(source)):
                listed: Corpus | Listing = scan_corpus(source, ReadOptions(sample_rate=rate))
            else:
                listed = list_recordings(source, ReadOptions(plain_folders=True))
        except WavesmithError as error:  # such as a README.txt that a shell pattern took along
            problems.append(Problem(str(source), "broken", str(error).removeprefix(f"{source}: ")))
            continue
        if isinstance(listed, Corpus):
            prepared.append(clips_of(listed, range(len(listed))))
        else:
            recordings += listed.recordings
        ids += [recording.id for recording in listed.recordings]
        problems += listed.problems
        warnings += listed.warnings
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise WavesmithError(f"Two inputs hold the id {some_of(repeated)}. Give their parent folder, or one at a time.")
    return ids, chain(*prepared, read_clips(recordings, problems, warnings, rate))
