"""Turning scores into probabilities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax


def fit_logistic(scores: np.ndarray, is_target: np.ndarray) -> tuple[float, float, float]:
    """Slope and offset that make `expit(slope * score + offset)` a probability at even prior odds, and Cllr:
    the cost of those probabilities in bits, from 0 for perfect to 1 for useless.

    Platt's softened labels keep the slope finite when the scores separate perfectly.
    """
    scores = scores.astype(np.float64)
    targets = is_target.sum()
    others = (~is_target).sum()
    doubt = 1 / (min(targets, others) + 2)
    labels = np.where(is_target, 1 - doubt, doubt)
    weights = np.where(is_target, 0.5 / targets, 0.5 / others)

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = line[0] * scores + line[1]
        loss = -(weights * (labels * log_expit(logits) + (1 - labels) * log_expit(-logits))).sum()
        error = weights * (expit(logits) - labels)
        return loss, np.array([(error * scores).sum(), error.sum()])

    bounds = [(0, None), (None, None)]
    fitted = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12)
    return float(fitted.x[0]), float(fitted.x[1]), float(fitted.fun / np.log(2))


def fit_blend(
    logits: np.ndarray, truth: np.ndarray, usual: np.ndarray, spread: float = 0.4, counts: np.ndarray | None = None
) -> np.ndarray:
    """Weights for (clips, models, classes) logits that make their sum calibrated. For one model: 1 / temperature.

    A prior around `usual` decides what a few clips cannot, and keeps the weights finite when all are right.
    `counts` say how much each clip counts.
    """
    logits = logits.astype(np.float64)
    rows = np.arange(len(truth))
    counts = np.ones(len(truth)) if counts is None else counts

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(weights @ logits, axis=1)
        distance = (weights - usual) / spread
        error = np.exp(log_probabilities)
        error[rows, truth] -= 1
        loss = distance @ distance / 2 - counts @ log_probabilities[rows, truth]
        return loss, distance / spread + np.einsum("nmc,nc->m", logits, error * counts[:, None])

    return minimize(loss_and_gradient, usual, jac=True, bounds=[(1e-3, None)] * len(usual)).x
