"""The work on which an exported classifier is compared with its source."""

from itertools import compress

from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import labels_of
from wavesmith.inference.parity_check import Outcomes, ParityCheck, clips_or_synthetic, on_corpus
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card
from wavesmith.tasks.classifier.labelling import Verdict, thresholds_of, verdict_pipeline

_MOST_CLIPS = 1000


@on_corpus
def parity_check(card: Card, whole: Corpus | None) -> ParityCheck:
    corpus = whole and whole.sample(_MOST_CLIPS)
    thresholds = thresholds_of(card)
    cells = [recording.label for recording in corpus.recordings] if corpus else []
    truth = [{cell} if thresholds is None else set(labels_of(cell)) for cell in cells]

    def found(verdict: Verdict) -> set[str]:
        row = verdict.probabilities
        if verdict.is_unfamiliar:
            return set()
        return {card.labels[row.argmax()]} if thresholds is None else set(compress(card.labels, row >= thresholds))

    def run(runtime: Runtime) -> Outcomes | None:
        rows = verdict_pipeline(card, runtime).run(clips_or_synthetic(corpus))
        if set().union(*truth).isdisjoint(card.labels):
            return None
        return Outcomes.mean_of([found(row) == labels for row, labels in zip(rows, truth, strict=True)])

    return ParityCheck("accuracy", True, run, corpus)
