"""The work on which an exported regressor, or a model of a user's own task, is compared with its source."""

from contextlib import suppress

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.numbers import numbers_of, with_numbers
from wavesmith.errors import WavesmithError
from wavesmith.inference.parity_check import Outcomes, ParityCheck, clips_or_synthetic, on_corpus
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card

_MOST_CLIPS = 300


@on_corpus
def parity_check(card: Card, whole: Corpus | None) -> ParityCheck:
    """The metric is the error as a share of that of answering the mean, so that it is the same in any unit."""
    has_numbers = False
    if whole and card.task == "regressor":
        with suppress(WavesmithError):  # Recordings with no numbers still serve to compare the outputs.
            whole = with_numbers(whole)
            has_numbers = True
    corpus = whole and whole.sample(_MOST_CLIPS)

    def run(runtime: Runtime) -> Outcomes | None:
        pipeline = mean_pipeline(runtime, card.preprocessing["window_seconds"], card.sample_rate)
        outputs = np.array(pipeline.run(clips_or_synthetic(corpus)))
        if not (corpus and has_numbers):
            return None
        truth = numbers_of(corpus).values
        baseline = np.abs(truth - card.preprocessing["mean"]).mean()
        return Outcomes.mean_of(np.abs(outputs[:, 0] - truth) / baseline) if baseline else None

    return ParityCheck("relative_mae" if card.task == "regressor" else "loss", False, run, corpus)
