"""The threshold for a false-accept rate, from the cosines of non-target trials."""

import math
from dataclasses import dataclass

import numpy as np

_MOST_IN_TAIL = 100
_USUAL_DECAY = 0.45
"""Of the upper half's spread."""
_USUAL_DECAY_TRIALS = 30
"""How many trials the usual decay counts for, against those in the tail."""
_LARGEST_COSINE = 1 - 1e-6


@dataclass(frozen=True)
class ScoreTail:
    """The upper half of the non-target scores: quantiles, and past them an exponential tail in Fisher's z.

    A normal tail is too light: some strangers do sound alike.
    """

    rates: list[float]
    """Falling from a half."""
    scores: list[float]
    """The score that each share of the trials is above."""
    decay: float
    trials: int

    @classmethod
    def of(cls, scores: np.ndarray) -> "ScoreTail":
        count = len(scores)
        upper = fisher(np.sort(scores)[count // 2 :].astype(np.float64))
        in_tail = min(count // 3, int(2 * math.sqrt(count)), _MOST_IN_TAIL)
        last = max(in_tail / count, 1 / 3 if count < 6 else 0)
        rates = np.geomspace(0.5, last, 1 + math.ceil(2 * math.log2(0.5 / last)))
        quantiles = np.quantile(upper, 1 - 2 * rates)
        excess = (upper[len(upper) - in_tail :] - quantiles[-1]).clip(min=0).sum()
        usual = _USUAL_DECAY * np.sqrt(np.mean((upper - upper[0]) ** 2))
        decay = (excess + _USUAL_DECAY_TRIALS * usual) / (in_tail + _USUAL_DECAY_TRIALS)
        return cls(rates.tolist(), np.tanh(quantiles).tolist(), float(decay), count)

    @property
    def median(self) -> float:
        return self.scores[0]

    def threshold(self, rate: float) -> float:
        if rate >= self.rates[-1]:
            return float(np.interp(-math.log(rate), -np.log(self.rates), self.scores))
        return float(np.tanh(fisher(np.array(self.scores[-1])) + self.decay * math.log(self.rates[-1] / rate)))


def fisher(cosines: np.ndarray) -> np.ndarray:
    return np.arctanh(cosines.clip(-_LARGEST_COSINE, _LARGEST_COSINE))
