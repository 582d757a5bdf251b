"""A threshold that new scores will seldom pass, from the scores of held-out clips."""

import math

import numpy as np
import scipy  # Its submodules load when they are first used, which a command with nothing to do never does.

_LEAST_SPREAD = 1e-3
_FEWEST_DEGREES = 2


def robust_spread(scores: np.ndarray) -> np.ndarray:
    """Each column's deviation, from its quantiles, so that a few wrong labels do not widen it."""
    low, high = np.quantile(scores, [0.1, 0.9], axis=0)
    return np.asarray(np.maximum((high - low) / 2.563, _LEAST_SPREAD))


def upper_bound(scores: np.ndarray, rate: float, most_count: float = math.inf, least_spread: float = 0.0) -> float:
    """A new score passes it with a probability of about `rate`. The scores count as `most_count` independent ones.

    It is the conformal quantile. Too few scores do not reach that far out, so Student's prediction limit then holds.
    """
    rank = math.ceil((len(scores) + 1) * (1 - rate) - 1e-9)
    quantile = float(np.sort(scores)[min(rank, len(scores)) - 1])
    count = min(len(scores), most_count)
    if (count + 1) * rate >= 1:
        return quantile
    spread = max(float(scores.std(ddof=1)) if len(scores) > 1 else 0.0, least_spread)
    reach = scipy.special.stdtrit(max(count - 1, _FEWEST_DEGREES), 1 - rate) * math.sqrt(1 + 1 / count)
    return max(quantile, float(scores.mean() + reach * spread))
