"""The back end: a linear map, fitted to training audio, after which a cosine is a good score."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.tasks.speaker.settings import BackendSettings

_LEAST_SPREAD = 0.5


class Backend(nn.Module):
    mean: Tensor
    projection: Tensor

    def __init__(self, inputs: int, settings: BackendSettings) -> None:
        super().__init__()
        self.settings = settings
        self.size = min(settings.dimensions or inputs, inputs) if settings.method in ("whiten", "lda") else inputs
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("projection", torch.eye(inputs, self.size))

    def forward(self, vectors: Tensor) -> Tensor:
        centred = vectors - self.mean
        return F.normalize(centred @ self.projection if self.settings.method in ("whiten", "lda") else centred)

    def fit(self, vectors: np.ndarray, classes: np.ndarray) -> None:
        if self.settings.method == "none":
            return
        mean = vectors.mean(0, dtype=np.float64)
        self.mean.copy_(torch.from_numpy(mean))
        if self.settings.method == "centre":
            return
        centred = vectors - mean
        nuisance = centred
        if self.settings.method == "lda":
            numbers = np.unique(classes, return_inverse=True)[1]
            nuisance = centred - class_means(centred, numbers)[numbers]
        variances, axes = np.linalg.eigh(nuisance.T @ nuisance / len(vectors))
        whiten = axes / np.sqrt(variances.clip(min=0) + self.settings.shrinkage * variances.mean() + 1e-12)
        # Order the directions by the variance left in them, so that `dimensions` keeps the best.
        whitened = centred @ whiten
        spreads, directions = np.linalg.eigh(whitened.T @ whitened / len(vectors))
        # With few crops some directions hold nothing, and must not be magnified.
        directions *= spreads.clip(min=_LEAST_SPREAD) ** (-self.settings.flatten / 2)
        self.projection.copy_(torch.from_numpy(whiten @ directions[:, ::-1][:, : self.size]))


def class_means(vectors: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """One row for each class from 0 to the highest. A class with no vector gets zeros."""
    sums = np.zeros((classes.max() + 1, vectors.shape[1]))
    np.add.at(sums, classes, vectors)
    return sums / np.bincount(classes).clip(min=1)[:, None]
