"""How far a vector lies from those of the training audio. Classifiers refuse by it, and anomaly models score by it."""

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from wavesmith.settings import Section

_SHRINKAGE = 0.3
"""How far the covariance is drawn towards a sphere. Few clips would otherwise make any new direction look extreme."""
_NEIGHBOURS = 2
_LEAST_VARIANCE = 1e-6


class DistanceShape(Section):
    size: PositiveInt
    """Of the vectors."""
    directions: PositiveInt
    references: PositiveInt


class Distance(nn.Module):
    """(batch, size) to (batch,): the logarithm of the Mahalanobis distance to the nearest references.

    The covariance is probabilistic PCA's, with a few directions and one variance for all the rest, so it stays small.
    """

    mean: Tensor
    scale: Tensor
    basis: Tensor
    gains: Tensor
    """The inverse deviation along each direction, and then that of the rest."""
    references: Tensor
    floor: Tensor
    """Is added to the squared distance, so that differences far below it do not count."""

    def __init__(self, shape: DistanceShape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("mean", torch.zeros(shape.size))
        self.register_buffer("scale", torch.ones(shape.size))
        self.register_buffer("basis", torch.zeros(shape.size, shape.directions))
        self.register_buffer("gains", torch.ones(shape.directions + 1))
        self.register_buffer("references", torch.zeros(shape.references, shape.directions))
        self.register_buffer("floor", torch.ones(1))

    def forward(self, vectors: Tensor) -> Tensor:
        centred = (vectors.float() - self.mean) * self.scale
        along = centred @ self.basis
        rest = (centred.square().sum(1) - along.square().sum(1)).relu() * self.gains[-1].square()
        squares = ((along * self.gains[:-1])[:, None] - self.references).square().sum(2)
        nearest = squares.topk(min(_NEIGHBOURS, self.shape.references), largest=False).values
        return (nearest + rest[:, None] + self.floor).sqrt().mean(1).log()

    def of(self, vectors: np.ndarray) -> np.ndarray:
        return np.concatenate([self(batch).numpy() for batch in torch.from_numpy(vectors).split(256)])


def fit_distance(
    vectors: np.ndarray, directions: int, references: int, standardise: bool, least_change: float = 0.0
) -> Distance:
    """With more vectors than `references`, those are the centres of k-means.

    `standardise` suits features of unlike units. A change of less than `least_change` in each feature hardly counts.
    """
    from sklearn.cluster import kmeans_plusplus

    vectors = vectors.astype(np.float64)
    count, size = vectors.shape
    deviations = vectors.std(0)
    scale = 1 / (deviations + 0.1 * deviations.mean() + _LEAST_VARIANCE) if standardise else np.ones(size)
    centred = (vectors - vectors.mean(0)) * scale
    basis = _main_directions(centred, min(directions, count, size))
    along = centred @ basis
    total = centred.var(0).sum()
    rest = max(total - along.var(0).sum(), 0) / max(size - basis.shape[1], 1)
    variances = (1 - _SHRINKAGE) * np.append(along.var(0), rest) + _SHRINKAGE * total / size + _LEAST_VARIANCE
    points = along / np.sqrt(variances[:-1])
    if count > references:
        points = _cluster_means(points, kmeans_plusplus(points, references, random_state=0)[0])
    distance = Distance(DistanceShape(size=size, directions=basis.shape[1], references=len(points)))
    floor = np.array([1e-3 + least_change**2 * np.square(scale).sum() / variances.mean()])
    arrays = {"mean": vectors.mean(0), "scale": scale, "basis": basis, "gains": variances**-0.5}
    arrays |= {"references": points, "floor": floor}
    distance.load_state_dict({name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()})
    return distance


def _main_directions(centred: np.ndarray, count: int) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    return np.asarray(randomized_svd(centred, count, n_iter=3, random_state=0)[2].T)


def _cluster_means(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """One step of k-means. A centre that draws no point, as the twin of another does, is dropped."""
    nearest = (np.square(centres).sum(1) - 2 * points @ centres.T).argmin(1)
    return np.stack([points[nearest == number].mean(0) for number in np.unique(nearest)])
