"""A speaker model's error rates when the test side of each trial is altered, and enrolment stays clean."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.data.corpus import Corpus
from wavesmith.inference.pipeline import Pipeline
from wavesmith.inference.robustness import Robustness, RobustnessFigures
from wavesmith.tasks.speaker.scoring import trial_metrics
from wavesmith.tasks.speaker.trials import Trials

_FIGURES = ("eer", "eer_interval", "min_dcf", "min_dcf_interval")


def against_clean_enrolment(
    robustness: Robustness,
    pipeline: Pipeline[np.ndarray],
    corpus: Corpus,
    trials: Trials,
    embeddings: np.ndarray,
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    clean: Mapping[str, Any],
) -> RobustnessFigures:
    """`embeddings` and `clean` are of the recordings as they are. `score` takes embeddings and pairs of their rows."""
    tested, places = np.unique(trials.pairs[:, 1], return_inverse=True)
    pairs = np.stack([trials.pairs[:, 0], len(embeddings) + places], axis=1)

    def judge(clips: Iterable[Clip]) -> dict[str, Any]:
        both = np.concatenate([embeddings, pipeline.run(clips)])
        return trial_metrics(score(both, pairs), trials, corpus)

    return robustness.measure(corpus.select(tested), judge, clean, _FIGURES)
