"""What a validation keeps for the report and the trackers."""

from typing import Any

import numpy as np

from wavesmith.metrics.verification import RankedTrials
from wavesmith.tasks.speaker.projection import principal_components

_CURVE_POINTS = 150
_BINS = 50
_COMPONENTS = 24


def plot_data(scores: np.ndarray, is_target: np.ndarray, embeddings: np.ndarray, speakers: list[str]) -> dict[str, Any]:
    misses, false_accepts = RankedTrials(scores, is_target).curve()
    # Evenly along the curve as it is drawn, where small rates are spread out.
    along = np.sqrt(misses) - np.sqrt(false_accepts)
    kept = np.unique(np.searchsorted(along, np.linspace(-1, 1, _CURVE_POINTS)).clip(max=len(along) - 1))
    edges = np.linspace(scores.min(), scores.max() + 1e-6, _BINS + 1)
    sides = {"same speaker": scores[is_target], "different speakers": scores[~is_target]}

    return {
        "det": np.stack([false_accepts[kept], misses[kept]], 1).tolist(),
        "scores": {"edges": edges.tolist()}
        | {name: np.histogram(side, edges)[0].tolist() for name, side in sides.items()},
        "points": {
            "labels": speakers,
            "vectors": principal_components(embeddings, _COMPONENTS).astype(float).round(4).tolist(),
        },
    }
