"""What a validation keeps for the report and the trackers."""

from typing import Any

import numpy as np

from wavesmith.metrics.verification import RankedTrials

_CURVE_POINTS, _BINS, _COMPONENTS = 150, 50, 24


def evidence(scores: np.ndarray, is_target: np.ndarray, embeddings: np.ndarray, speakers: list[str]) -> dict[str, Any]:
    misses, false_accepts = RankedTrials(scores, is_target).curve()
    # Evenly along the curve as it is drawn, where small rates are spread out.
    along = np.sqrt(misses) - np.sqrt(false_accepts)
    kept = np.unique(np.searchsorted(along, np.linspace(-1, 1, _CURVE_POINTS)).clip(max=len(along) - 1))
    edges = np.linspace(scores.min(), scores.max() + 1e-6, _BINS + 1)
    sides = {"same speaker": scores[is_target], "different speakers": scores[~is_target]}
    left, spreads, _ = np.linalg.svd(embeddings - embeddings.mean(0), full_matrices=False)
    return {
        "det": np.stack([false_accepts[kept], misses[kept]], 1).tolist(),
        "scores": {"edges": edges.tolist()}
        | {name: np.histogram(own, edges)[0].tolist() for name, own in sides.items()},
        "points": {"labels": speakers, "vectors": (left * spreads)[:, :_COMPONENTS].astype(float).round(4).tolist()},
    }
