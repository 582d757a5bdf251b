"""The work on which an exported anomaly model is compared with its source."""

from wavesmith.data.corpus import Corpus
from wavesmith.inference.parity_check import Outcomes, ParityCheck, clips_or_synthetic, on_corpus
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card
from wavesmith.tasks.anomaly.scoring import score_pipeline

_MOST_CLIPS = 300


@on_corpus
def parity_check(card: Card, whole: Corpus | None) -> ParityCheck:
    """The metric is the share of the recordings that get the source's answer, so it needs no labels."""
    corpus = whole and whole.sample(_MOST_CLIPS)
    expected: list[bool] = []

    def run(runtime: Runtime) -> Outcomes | None:
        results = score_pipeline(card, runtime).run(clips_or_synthetic(corpus))
        answers = [bool(scores.columns[0] > card.thresholds["anomalous"]) for scores in results]
        expected[:] = expected or answers  # The source runs first.
        if corpus is None:
            return None
        return Outcomes.mean_of([own == other for own, other in zip(answers, expected, strict=True)])

    return ParityCheck("agreement", True, run, corpus)
