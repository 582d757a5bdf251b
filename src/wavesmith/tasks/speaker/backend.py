"""The back end: a linear map, fitted to training audio, after which a cosine is a good score."""

from typing import Annotated, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from wavesmith.settings import Auto, Section

_LEAST_SPREAD = 0.5


class BackendSettings(Section):
    method: Literal["none", "centre", "whiten", "lda"] = "centre"
    """The map from the encoder's output to the embedding: none, centre, whiten or lda.
    It is fitted to training audio at each validation."""
    crops: Annotated[int, Field(ge=16)] | Auto = 300
    """How many crops fit the map and make the cohort for score normalisation."""
    crop_seconds: float = Field(2.0, ge=0.2, le=60)
    """The length of each crop that fits the map."""
    shrinkage: PositiveFloat = 0.3
    """For whiten and lda: what is added to each variance, as a share of the mean variance."""
    flatten: float = Field(0.0, ge=0, le=1)
    """For lda: how far to even out the directions' variances, so that a few strong ones do not rule the cosine."""
    dimensions: PositiveInt | None = None
    """How many directions whiten and lda keep. Unset keeps all."""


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
