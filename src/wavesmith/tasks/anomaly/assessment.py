"""From scores to the figures of a fit or an evaluation, and to the examples that a report shows."""

from typing import Any

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.metrics.intervals import resampled_counts, share_interval
from wavesmith.metrics.ranking import class_metrics
from wavesmith.tasks.anomaly.spectra import NormalSpectra

_EXAMPLES = 6
_FEWEST_GROUPS = 5


def false_alarm_figures(scores: np.ndarray, groups: np.ndarray, threshold: float, stated: float) -> dict[str, Any]:
    """`scores` are of normal recordings, and there may be none."""
    alarms = scores > threshold
    return {
        "threshold": threshold,
        "stated_false_alarm_rate": stated,
        "normal": len(scores),
        "false_alarm_rate": float(alarms.mean()) if len(scores) else None,
        "false_alarm_rate_interval": share_interval(alarms, groups) if len(scores) else None,
    }


def detection_figures(
    scores: np.ndarray, is_normal: np.ndarray, groups: np.ndarray, threshold: float, others: list[np.ndarray]
) -> tuple[dict[str, Any], list[float | None]]:
    """Returns the ROC area of each of the `others` too."""
    if len(np.unique(groups)) < _FEWEST_GROUPS:  # Resampling so few would mostly lose one side.
        groups = np.arange(len(groups))
    resamples = resampled_counts(groups)
    own = class_metrics(scores, ~is_normal, scores > threshold, groups, resamples)
    areas = [class_metrics(other, ~is_normal, scores > threshold, groups, resamples)["roc_auc"] for other in others]
    figures = {
        "abnormal": int((~is_normal).sum()),
        **{key: own[key] for name in ("roc_auc", "sensitivity") for key in (name, f"{name}_interval")},
        "beats_chance": own["roc_auc"] is not None and own["roc_auc_interval"][0] > 0.5,
    }
    return figures, areas


def strangest_examples(
    corpus: Corpus, starts: np.ndarray, size: int, scores: np.ndarray, spectra: NormalSpectra, parts: np.ndarray
) -> list[dict[str, Any]]:
    """For the highest scores, the window at each one's start. A part of the training data is compared with the rest."""
    examples = []
    for row in np.argsort(-scores, kind="stable")[:_EXAMPLES].tolist():
        recording = corpus.recordings[row]
        samples = np.empty(size, np.float16)
        samples = samples[: corpus.read_into(samples, row, int(starts[row]))]
        first = recording.span(corpus.files[row].source_rate, corpus.rate)[0] + int(starts[row])
        example = {"id": recording.id, "label": recording.label, "score": float(scores[row])}
        example |= {"start": first / corpus.rate, "end": (first + len(samples)) / corpus.rate}
        examples.append(example | spectra.explain(samples, corpus.rate, parts[row]))
    return examples
