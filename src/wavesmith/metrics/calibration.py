"""Turning scores into probabilities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit


def fit_logistic(scores: np.ndarray, is_target: np.ndarray) -> tuple[float, float]:
    """Slope and offset that make `expit(slope * score + offset)` a probability at even prior odds.

    Platt's softened labels keep the slope finite when the scores separate perfectly.
    """
    scores, targets, others = scores.astype(np.float64), is_target.sum(), (~is_target).sum()
    doubt = 1 / (min(targets, others) + 2)
    labels = np.where(is_target, 1 - doubt, doubt)
    weights = np.where(is_target, 0.5 / targets, 0.5 / others)

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = line[0] * scores + line[1]
        loss = -(weights * (labels * log_expit(logits) + (1 - labels) * log_expit(-logits))).sum()
        error = weights * (expit(logits) - labels)
        return loss, np.array([(error * scores).sum(), error.sum()])

    bounds = [(0, None), (None, None)]
    slope, offset = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12).x
    return float(slope), float(offset)
