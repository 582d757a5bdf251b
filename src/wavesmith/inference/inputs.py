"""The INPUT... of a command: files, folders and manifests."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.audio.synthetic import Voice
from wavesmith.console import tracked, warn
from wavesmith.data.corpus import Corpus, describe_problems, scan_corpus
from wavesmith.data.manifests import MANIFEST_SUFFIXES
from wavesmith.data.recording import Problem
from wavesmith.errors import AudioError, WavesmithError, some_of
from wavesmith.inference.runtime import Clip, as_clip

T = TypeVar("T")


def clips_of(corpus: Corpus) -> Iterator[Clip]:
    for index in tracked(range(len(corpus)), "Recordings", len(corpus)):
        yield Clip(corpus.recordings[index].id, [corpus.samples(index)])


def synthetic_clips() -> list[Clip]:
    random = np.random.default_rng(0)
    return [Clip("synthetic", [Voice.draw(random).speak(s, random).astype(SAMPLE_TYPE)]) for s in (0.4, 1, 2.3, 3, 7)]


def run_inputs(inputs: Sequence[str | Path], compute: Callable[[Iterable[Clip]], Iterable[T]]) -> dict[str, T]:
    """One result for each recording, by id. Unusable recordings are reported, and the rest go on."""
    results: list[tuple[str, T]] = []
    problems: list[Problem] = []
    for source in inputs:
        if not Path(source).exists():
            raise WavesmithError(f"{source}: no such file or folder.")
    for source in inputs:
        if Path(source).is_dir() or Path(source).suffix.lower() in MANIFEST_SUFFIXES:
            try:
                corpus = scan_corpus(source)
            except WavesmithError as error:  # such as a README.txt that a shell pattern took along
                problems.append(Problem(str(source), "broken", str(error).removeprefix(f"{source}: ")))
                continue
            problems += corpus.problems
            results += zip((recording.id for recording in corpus.recordings), compute(clips_of(corpus)), strict=True)
            continue
        try:
            results += zip([str(source)], compute([as_clip(source)]), strict=True)
        except AudioError as error:
            problems.append(Problem(str(source), error.kind, error.cause))
    if not results:
        raise WavesmithError(f"No recording can be used. {describe_problems(problems)}")
    if problems:
        warn(describe_problems(problems, most=len(problems)))
    if repeated := [name for name, count in Counter(name for name, _ in results).items() if count > 1]:
        raise WavesmithError(f"Two inputs hold the id {some_of(repeated)}. Give their parent folder, or one at a time.")
    return dict(results)
