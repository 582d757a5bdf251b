"""A scale for comparing speakers that is measured in the archive, and so belongs to no one model."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from wavesmith.apps.recurring.profiles import Profiles

_LEAST_WINDOWS_FOR_OWN = 1.5
_LEAST_SIGNAL = 0.1
"""Of the way from a stranger's cosine to 1."""
_PEOPLE_FOR_WHITENING = 30
_SHRINKAGE = 6.0
"""Times the mean variance: what is added to each before whitening."""
_PEOPLE_FOR_SPREAD = 6
_USUAL_SPREAD = 0.18
"""The deviation of strangers' likeness, where they are too few to show their own."""
_LEAST_DEVIATIONS = 2.9
_GROWTH = 5.0
"""The square of the deviations rises by this, times the logarithm of the number of people in hundreds."""
_MOST_NEEDED = 0.9


@dataclass(frozen=True)
class Space:
    """The likeness of a and b is a . b - stranger, over the lengths that they would have without noise.

    So it is about 0 for strangers and 1 for one voice in one recording, however little speech there is.
    """

    vectors: np.ndarray
    stranger: float
    reliabilities: np.ndarray
    """The share of each vector that is not noise."""

    @classmethod
    def of(cls, profiles: Profiles) -> "Space":
        """It needs no other voices to go by. Every row must have some speech."""
        windows = profiles.windows
        stranger = float(np.median(profiles.strangers))
        squares = np.einsum("ij,ij->i", profiles.vectors, profiles.vectors)
        # The mean of n windows has a squared length of own + (1 - own) / n, where own is the cosine of any two.
        is_long = windows >= _LEAST_WINDOWS_FOR_OWN
        owns = (squares * windows - 1)[is_long] / (windows[is_long] - 1)
        own = min(float(np.median(owns)), 1.0) if is_long.any() else (1 + stranger) / 2
        signal = max(own - stranger, _LEAST_SIGNAL * (1 - stranger), 1e-9)
        return cls(profiles.vectors, stranger, signal / (signal + (1 - own) / windows))

    def of_rows(self, rows: np.ndarray) -> "Space":
        return replace(self, vectors=self.vectors[rows], reliabilities=self.reliabilities[rows])

    def lengths(self) -> np.ndarray:
        squares = np.einsum("ij,ij->i", self.vectors, self.vectors) - self.stranger
        least = max(_LEAST_SIGNAL * float(np.median(squares)), 1e-6)
        return np.sqrt(squares.clip(min=least) * self.reliabilities)

    def whitened(self, sample: "Space", people: np.ndarray) -> "Space":
        """What many voices share, such as a room or a sex, then counts for less. `people` are the sample's.

        Each person counts once, and a few people change next to nothing.
        """
        sizes = np.bincount(people)
        weights = 1 / sizes[people] / len(sizes)
        mean = weights @ sample.vectors
        centred = sample.vectors - mean
        variances, axes = np.linalg.eigh(centred.T * weights @ centred)
        trust = _trust(len(sizes), _PEOPLE_FOR_WHITENING)
        axes /= np.sqrt(1 + trust * variances.clip(min=0) / max(_SHRINKAGE * variances.mean(), 1e-12))
        vectors = self.vectors @ axes.astype(np.float32)
        vectors -= trust * mean @ axes
        left = np.square((1 - trust) * mean @ axes).sum() / max(mean @ mean, 1e-12)
        return replace(self, vectors=vectors, stranger=float(self.stranger * left))

    def likenesses(self, pairs: np.ndarray) -> np.ndarray:
        products = np.einsum("ij,ij->i", self.vectors[pairs[:, 0]], self.vectors[pairs[:, 1]])
        return (products - self.stranger) / self.lengths()[pairs].prod(1)

    def beyond_strangers(self, people: float) -> float:
        """The likeness that a stranger seldom reaches with any of so many people. Each row is of another person."""
        lengths = self.lengths()
        likeness = (self.vectors @ self.vectors.T - self.stranger) / np.outer(lengths, lengths)
        middle = 0.0
        spread = _USUAL_SPREAD
        if trust := _trust(len(lengths), _PEOPLE_FOR_SPREAD):
            # The tail is heavier than a normal one, so it is measured as far out as the sample allows.
            reach = 1 + _trust(len(lengths), _PEOPLE_FOR_WHITENING)
            median, upper = np.quantile(likeness[np.triu_indices(len(lengths), 1)], [0.5, NormalDist().cdf(reach)])
            middle = trust * median
            spread += trust * ((upper - median) / reach - spread)
        deviations = np.sqrt(_LEAST_DEVIATIONS**2 + _GROWTH * np.log1p(people / 100))
        return min(float(middle + deviations * spread), _MOST_NEEDED)


def _trust(people: int, needed: int) -> float:
    """From 0 with two people, through a half at about the number needed, to 1."""
    more = max(people - 2, 0) ** 2
    return more / (more + needed**2)
