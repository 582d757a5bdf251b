"""A linear head on standardised features, and fitting one by logistic regression."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

_LEAST_DEVIATION = 1e-6


class LinearHead(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    """(outputs, features)."""
    bias: np.ndarray

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return ((vectors - self.mean) * self.scale) @ self.weight.T + self.bias


def standardisation(vectors: np.ndarray, least_deviation: float = _LEAST_DEVIATION) -> tuple[np.ndarray, np.ndarray]:
    """A head's mean and scale."""
    return vectors.mean(0), 1 / (vectors.std(0) + least_deviation)


def logistic_head(
    vectors: np.ndarray,
    classes: np.ndarray,
    counts: np.ndarray | None = None,
    *,
    penalty: float = 1.0,
    least_deviation: float = _LEAST_DEVIATION,
) -> LinearHead:
    """One logit for each class that occurs, in their order. `counts` say how much each row counts."""
    from sklearn.linear_model import LogisticRegression

    mean, scale = standardisation(vectors, least_deviation)
    fitted = LogisticRegression(C=1 / penalty, max_iter=2000, tol=1e-3)
    with threadpool_limits(1):  # The threads of numpy, scipy and scikit-learn would wait for each other's cores.
        fitted.fit((vectors - mean) * scale, classes, counts)
    if len(fitted.classes_) > 2:
        return LinearHead(mean, scale, fitted.coef_, fitted.intercept_)
    halves = np.array([-0.5, 0.5])  # scikit-learn gives two classes one logit.
    return LinearHead(mean, scale, halves[:, None] * fitted.coef_, halves * fitted.intercept_)
