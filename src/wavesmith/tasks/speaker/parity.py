"""The work on which an exported speaker model is compared with its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.errors import WavesmithError
from wavesmith.inference.inputs import clips_of, synthetic_clips
from wavesmith.inference.loaded_model import parity_corpus
from wavesmith.inference.runtime import ParityCheck, Runtime
from wavesmith.metrics.verification import error_rates
from wavesmith.models.store import SavedModel
from wavesmith.tasks.speaker.embedding import embedding_pipeline
from wavesmith.tasks.speaker.scoring import cosine_scores
from wavesmith.tasks.speaker.split import by_speaker, validation_clips, with_speakers
from wavesmith.tasks.speaker.trials import Trials, generate_trials

_MOST_CLIPS = 240
_MOST_SPEAKERS = 30


@contextmanager
def parity_check(saved: SavedModel, data: Path | None) -> Iterator[ParityCheck]:
    with parity_corpus(saved.card, data) as whole:
        corpus, trials = _sample(with_speakers(whole, required=False)) if whole else (None, None)

        def run(runtime: Runtime) -> float | None:
            embeddings = embedding_pipeline(saved.card, runtime).run(clips_of(corpus) if corpus else synthetic_clips())
            if trials is None:
                return None
            return error_rates(cosine_scores(np.array(embeddings), trials.pairs), trials.is_target).eer

        yield ParityCheck("eer", False, run)


def _sample(corpus: Corpus) -> tuple[Corpus, Trials | None]:
    groups = by_speaker(corpus)
    if len(groups) <= 2 or "" in groups:
        return corpus.sample(_MOST_CLIPS), None
    sessions = {name: len({corpus.recordings[row].session for row in rows}) for name, rows in groups.items()}
    best = sorted(groups, key=lambda name: (sessions[name], len(groups[name])))[-_MOST_SPEAKERS:]
    clips = validation_clips(corpus.select(row for name in best for row in groups[name]), _MOST_CLIPS)
    try:
        return clips, generate_trials(clips)
    except WavesmithError:
        return clips, None
