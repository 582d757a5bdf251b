"""The right answers for some clips, of any kind of target, and the loss of a model's outputs against them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class Answers:
    kind: Literal["classes", "several", "values"]
    """One class for each clip, any number of labels, or a number. Outputs are logits, or standardised numbers."""
    rows: np.ndarray
    """(clips, outputs): ones and zeros, or standardised numbers."""
    counts: np.ndarray
    """How much each clip counts. Their mean is about 1."""

    @classmethod
    def of_classes(cls, classes: np.ndarray, counts: np.ndarray | None = None) -> "Answers":
        rows = np.eye(classes.max() + 1, dtype=np.float32)[classes]
        return cls("classes", rows, np.ones(len(classes)) if counts is None else counts)

    def select(self, clips: np.ndarray) -> "Answers":
        return replace(self, rows=self.rows[clips], counts=self.counts[clips])

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        """Each clip's negative log-likelihood, times its count. Numbers are taken to have errors of unit variance."""
        outputs = outputs.astype(np.float64)
        if self.kind == "classes":
            return self.counts * (logsumexp(outputs, 1) - (self.rows * outputs).sum(1))
        if self.kind == "several":
            return self.counts * (np.logaddexp(0, outputs) - self.rows * outputs).sum(1)
        return self.counts * np.square(outputs - self.rows).sum(1) / 2

    def expected(self, outputs: np.ndarray) -> np.ndarray:
        """The probabilities, or the numbers, that outputs stand for."""
        if self.kind == "classes":
            return softmax(outputs, 1)
        return expit(outputs) if self.kind == "several" else outputs

    def blind_loss(self) -> float:
        """The mean loss of the best answer that needs no listening."""
        means = np.average(self.rows, 0, self.counts)
        if self.kind != "values":
            shares = means.clip(1e-9, 1 - 1e-9)
            means = np.log(shares) if self.kind == "classes" else np.log(shares / (1 - shares))
        return float(self.losses(np.broadcast_to(means, self.rows.shape)).mean())

    def fit_weights(self, outputs: np.ndarray, usual: np.ndarray, spread: float | np.ndarray) -> np.ndarray:
        """Positive weights for (clips, models, outputs) that give their sum the least loss.

        A normal prior around `usual` decides what a few clips cannot, and keeps the weights finite when all are right.
        """
        outputs = outputs.astype(np.float64)

        def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            blended = weights @ outputs
            errors = (self.expected(blended) - self.rows) * self.counts[:, None]
            distance = (weights - usual) / spread
            loss = distance @ distance / 2 + self.losses(blended).sum()
            return loss, distance / spread + np.einsum("nmc,nc->m", outputs, errors)

        return minimize(loss_and_gradient, usual, jac=True, bounds=[(_LEAST_WEIGHT, None)] * len(usual)).x
