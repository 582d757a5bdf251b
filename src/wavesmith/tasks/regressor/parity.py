"""The work on which an exported model of a user's own task is compared with its source."""

from wavesmith.data.corpus import Corpus
from wavesmith.inference.parity_check import ParityCheck, clips_or_synthetic, on_corpus
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card

_MOST_CLIPS = 300


@on_corpus
def parity_check(card: Card, whole: Corpus | None) -> ParityCheck:
    corpus = whole and whole.sample(_MOST_CLIPS)

    def run(runtime: Runtime) -> None:
        mean_pipeline(runtime, card.preprocessing["window_seconds"], card.sample_rate).run(clips_or_synthetic(corpus))

    return ParityCheck("loss", False, run, corpus)
