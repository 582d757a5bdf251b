"""Choosing the members of a blend, and their weights, from logits of clips that the models were not fitted to."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from wavesmith.metrics.calibration import fit_blend

_STANDARD_ERRORS = 0.25
"""A member makes the model larger and slower, so it must lower the loss by this many."""


class Blend(NamedTuple):
    members: list[int]
    weights: np.ndarray
    losses: np.ndarray
    """For each clip."""


def is_clear_gain(gains: np.ndarray, standard_errors: float) -> bool:
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))


def clip_losses(logits: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return -counts * log_softmax(logits, axis=1)[np.arange(len(classes)), classes]


def weigh(members: list[int], logits: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> Blend:
    """`logits` are (clips, candidates, classes), and each candidate's are calibrated by themselves."""
    even = np.full(len(members), 1 / len(members))
    weights = fit_blend(logits[:, members], classes, even, counts=counts)
    return Blend(members, weights, clip_losses(weights @ logits[:, members], classes, counts))


def choose_blend(logits: np.ndarray, classes: np.ndarray, counts: np.ndarray, most: int) -> Blend:
    """Forward selection (Caruana et al., 2004): the best alone, then whichever adds the most, while one adds enough."""

    def best_with(members: list[int]) -> Blend:
        others = [candidate for candidate in range(logits.shape[1]) if candidate not in members]
        blends = [weigh([*members, other], logits, classes, counts) for other in others]
        return min(blends, key=lambda blend: blend.losses.mean())

    chosen = best_with([])
    while len(chosen.members) < min(most, logits.shape[1]):
        larger = best_with(chosen.members)
        if not is_clear_gain(chosen.losses - larger.losses, _STANDARD_ERRORS):
            break
        chosen = larger
    return chosen
