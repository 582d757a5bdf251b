"""The work on which an exported speaker model is compared with its source."""

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.errors import WavesmithError
from wavesmith.inference.parity_check import Outcomes, ParityCheck, clips_or_synthetic, on_corpus
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.verification import RankedTrials
from wavesmith.models.card import Card
from wavesmith.tasks.speaker.embedding import embedding_pipeline
from wavesmith.tasks.speaker.scoring import cosine_scores
from wavesmith.tasks.speaker.split import by_speaker, validation_clips, with_speakers
from wavesmith.tasks.speaker.trials import Trials, generate_trials

_MOST_CLIPS = 240
_MOST_SPEAKERS = 30


@on_corpus
def parity_check(card: Card, whole: Corpus | None) -> ParityCheck:
    corpus, trials = _sample(with_speakers(whole, required=False)) if whole else (None, None)

    def run(runtime: Runtime) -> Outcomes | None:
        embeddings = np.array(embedding_pipeline(card, runtime).run(clips_or_synthetic(corpus)))
        if trials is None:
            return None
        ranked = RankedTrials(cosine_scores(embeddings, trials.pairs), trials.is_target)
        sides = [trials.pairs[kind].T for kind in (ranked.targets, ranked.others)]

        def eer(counts: np.ndarray) -> float:
            rates = ranked.rates([counts[first] * counts[second] for first, second in sides])
            return rates.eer if rates else np.nan

        return Outcomes(len(embeddings), eer)

    return ParityCheck("eer", False, run, corpus)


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
