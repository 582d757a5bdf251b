"""Scoring trials, and the figures that follow."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from wavesmith.data.corpus import Corpus
from wavesmith.errors import WavesmithError
from wavesmith.metrics.verification import error_intervals, error_rates
from wavesmith.tasks.speaker.trials import Trials

NORMS = ("none", "z", "t", "s")
_CHUNK = 512
_FEW_SPEAKERS = 10


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def check_operating_point(false_accept: float | None, threshold: float | None) -> None:
    if false_accept is not None and threshold is not None:
        raise WavesmithError("--false-accept and --threshold both set the operating point. Give one.")
    if false_accept is not None and not 0 < false_accept <= 0.5:
        raise WavesmithError(f"--false-accept {false_accept:g}: must be a fraction above 0, up to 0.5. 1% is 0.01.")
    if threshold is not None and not -1 <= threshold <= 1:
        raise WavesmithError(f"--threshold {threshold:g}: must be a cosine, from -1 to 1.")


def cosine_scores(embeddings: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The embeddings are unit vectors."""
    chunks = np.array_split(pairs, len(pairs) // _CHUNK + 1)
    return np.concatenate([np.einsum("ij,ij->i", embeddings[c[:, 0]], embeddings[c[:, 1]]) for c in chunks])


def normalised_scores(embeddings: np.ndarray, pairs: np.ndarray, cohort: np.ndarray, norm: str, top: int) -> np.ndarray:
    """Standardise by the `top` highest cohort scores of the enrolment side (z), the test side (t), or both: AS-norm."""
    scores = cosine_scores(embeddings, pairs)
    if norm == "none":
        return scores
    rest = max(0, len(cohort) - top)
    columns = np.ascontiguousarray(cohort.T)

    def statistics(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        against = chunk @ columns
        against.partition(rest, axis=1)
        return against[:, rest:].mean(1), against[:, rest:].std(1) + 1e-6

    # Partitioning takes as long as the product, and has no threads of its own.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(os.cpu_count()) as pool:
        means, deviations = zip(
            *pool.map(statistics, np.array_split(embeddings, len(embeddings) // _CHUNK + 1)), strict=True
        )
    sides = pairs[:, {"z": [0], "t": [1], "s": [0, 1]}[norm]]
    return ((scores[:, None] - np.concatenate(means)[sides]) / np.concatenate(deviations)[sides]).mean(1)


def trial_metrics(scores: np.ndarray, trials: Trials, corpus: Corpus) -> dict[str, Any]:
    speakers = _speakers(trials, corpus)
    rates = error_rates(scores, trials.is_target)
    eer_interval, min_dcf_interval = error_intervals(scores, trials.is_target, speakers)
    return {
        "eer": rates.eer,
        "eer_interval": eer_interval,
        "min_dcf": rates.min_dcf,
        "min_dcf_interval": min_dcf_interval,
        "eer_threshold": rates.threshold,
        "trials": len(scores),
        "target_trials": int(trials.is_target.sum()),
        "speakers": int(speakers.max()) + 1,
        "warnings": trial_warnings(trials, corpus),
    }


def trial_warnings(trials: Trials, corpus: Corpus) -> list[str]:
    count = np.count_nonzero(np.bincount(_speakers(trials, corpus)[trials.is_target].ravel()))
    few = f"Only {count} speakers have target trials, so even the interval is a rough guide."
    return trials.warnings + ([few] if count < _FEW_SPEAKERS else [])


def _speakers(trials: Trials, corpus: Corpus) -> np.ndarray:
    """A number for the speaker of each side. If the labels are missing or disagree, the trials say who is who."""
    names = np.array([recording.speaker for recording in corpus.recordings])
    speakers = np.unique(names, return_inverse=True)[1]
    same = speakers[trials.pairs[:, 0]] == speakers[trials.pairs[:, 1]]
    if (names == "").any() or (same != trials.is_target).any():
        from scipy.sparse import coo_array, csgraph  # slower to import than a whole `verify` is to run

        enrol, test = trials.pairs[trials.is_target].T
        links = coo_array((np.ones(len(enrol)), (enrol, test)), shape=(len(corpus), len(corpus)))
        speakers = csgraph.connected_components(links, directed=False)[1]
    return np.cumsum(np.bincount(speakers[trials.pairs].ravel()) > 0)[speakers[trials.pairs]] - 1
