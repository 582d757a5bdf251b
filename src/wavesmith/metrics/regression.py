"""The errors of predicted numbers, with 95% intervals over groups, and the width of a prediction interval."""

import math
from typing import NotRequired, TypedDict

import numpy as np
import scipy  # Its submodules load when they are first used, which a command with nothing to do never does.

from wavesmith.metrics.intervals import mean_interval, share_interval

COVERAGE = 0.9


class RegressionMetrics(TypedDict):
    mae: float
    """The mean absolute error, in the unit of the numbers."""
    mae_interval: list[float]
    rmse: float
    """The root mean square error."""
    rmse_interval: list[float]
    bias: float
    """The mean of predicted less true."""
    bias_interval: list[float]
    r_squared: float | None
    """The share of the true values' variance that is explained. None if they do not vary."""
    r_squared_interval: list[float] | None
    baseline_mae: float
    """The mean absolute error of always answering the training data's mean."""
    baseline_mae_interval: list[float]
    beats_baseline: bool
    """Whether the paired interval shows that the model's error is the smaller."""
    coverage: NotRequired[float]
    """The share of true values that lie within their 90% prediction intervals."""
    coverage_interval: NotRequired[list[float]]
    recordings: int
    groups: int


def regression_metrics(
    predicted: np.ndarray, truth: np.ndarray, baseline: np.ndarray, groups: np.ndarray, reach: np.ndarray | None = None
) -> RegressionMetrics:
    """`baseline` is the answer that ignores each clip, and `reach` half the width of its prediction interval."""
    errors = predicted - truth
    baseline_errors = np.abs(baseline - truth)
    square = float(np.square(errors).mean())
    square_interval = _of_sizes(np.square(errors), groups)
    variance = float(truth.var()) if np.ptp(truth) else 0.0
    metrics = RegressionMetrics(
        mae=float(np.abs(errors).mean()),
        mae_interval=_of_sizes(np.abs(errors), groups),
        rmse=math.sqrt(square),
        rmse_interval=list(map(math.sqrt, square_interval)),
        bias=float(errors.mean()),
        bias_interval=mean_interval(errors, groups),
        r_squared=1 - square / variance if variance else None,
        r_squared_interval=[1 - end / variance for end in reversed(square_interval)] if variance else None,
        baseline_mae=float(baseline_errors.mean()),
        baseline_mae_interval=_of_sizes(baseline_errors, groups),
        beats_baseline=len(truth) > 1 and mean_interval(np.abs(errors) - baseline_errors, groups)[1] < 0,
        recordings=len(truth),
        groups=len(np.unique(groups)),
    )
    if reach is not None:
        is_covered = np.abs(errors) <= reach
        metrics["coverage"] = float(is_covered.mean())
        metrics["coverage_interval"] = share_interval(is_covered, groups)
    return metrics


def prediction_reach(errors: np.ndarray, groups: np.ndarray) -> float:
    """Half the width of an interval that holds COVERAGE of new values, from the errors on held-out clips.

    It is the split conformal quantile. A few groups cannot show how far a new one may be off, so Student's interval
    with that few degrees of freedom stands in where it is wider.
    """
    count = len(np.unique(groups))
    rank = min(math.ceil((len(errors) + 1) * COVERAGE), len(errors))
    conformal = float(np.sort(np.abs(errors))[rank - 1])
    if count >= 2 / (1 - COVERAGE):
        return conformal
    return max(conformal, float(scipy.special.stdtrit(count, (1 + COVERAGE) / 2) * np.sqrt(np.square(errors).mean())))


def _of_sizes(sizes: np.ndarray, groups: np.ndarray) -> list[float]:
    return [max(end, 0.0) for end in mean_interval(sizes, groups)]
