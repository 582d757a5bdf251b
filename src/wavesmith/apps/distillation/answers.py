"""The teacher's answers on unlabelled recordings, which are kept so that a resumed student learns the same ones."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from wavesmith.audio.clips import Clip
from wavesmith.console import note, tracked
from wavesmith.data.corpus import Corpus
from wavesmith.errors import WavesmithError
from wavesmith.files import write_bytes
from wavesmith.inference.runtime import Runtime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.common.lessons import Answer

_LONGEST_PIECE_SECONDS = 60


def in_pieces(corpus: Corpus) -> Corpus:
    """Long recordings are cut and shuffled, so that a teacher that runs out of time has heard some of each."""
    rows = []
    spans = []
    for row, length in enumerate(corpus.lengths.tolist()):
        edges = np.linspace(0, length, -(-length // (_LONGEST_PIECE_SECONDS * corpus.rate)) + 1).astype(int)
        rows += [row] * (len(edges) - 1)
        spans += list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))
    pieces = corpus.segments(rows, spans)
    return replace(pieces.select(np.random.default_rng(0).permutation(len(pieces))), problems=[])


def ask(answer: Answer, teacher: SavedModel, runtime: Runtime, corpus: Corpus, seconds: float) -> list[np.ndarray]:
    """For as many of the first recordings as can be run in this time."""
    deadline = time.monotonic() + seconds

    def clips() -> Iterator[Clip]:
        for row in tracked(range(len(corpus)), "Labelling", len(corpus)):
            yield Clip(corpus.recordings[row].id, [corpus.samples(row)], is_accepted=True, rate=corpus.rate)
            if time.monotonic() > deadline:
                return

    answers = list(answer(teacher, runtime, clips()))
    if len(answers) < len(corpus):
        note(f"The teacher had time for {len(answers) / len(corpus):.0%} of the unlabelled audio.")
    return answers


def write_answers(path: Path, answers: list[np.ndarray]) -> None:
    arrays = {"rows": np.concatenate(answers).astype(np.float64), "counts": np.array(list(map(len, answers)))}
    write_bytes(path, safetensors.numpy.save(arrays))


def read_answers(path: Path) -> list[np.ndarray]:
    try:
        arrays = safetensors.numpy.load_file(path)
        return np.split(arrays["rows"], arrays["counts"].cumsum()[:-1])
    except (safetensors.SafetensorError, OSError, KeyError) as error:
        raise WavesmithError(f"{path}: is missing or damaged: {error}. Add --restart.") from error
