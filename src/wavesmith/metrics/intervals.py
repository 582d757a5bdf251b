"""95% intervals for clips that come in groups. A group's clips are not independent, so they count for fewer."""

import numpy as np
import scipy  # Its submodules load when they are first used, which a command with nothing to do never does.

RESAMPLES = 200
_Z = 1.959964


def wilson_interval(share: float, count: float) -> list[float]:
    centre = (count * share + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * np.sqrt(count * share * (1 - share) + _Z**2 / 4) / (count + _Z**2)
    return [float(max(centre - reach, 0)), float(min(centre + reach, 1))]


def share_interval(correct: np.ndarray, groups: np.ndarray) -> list[float]:
    """Wilson's, with Korn and Graubard's effective count."""
    if not len(correct):
        return [0.0, 1.0]
    share = float(correct.mean())
    return wilson_interval(share, _effective_count(share, (correct - share) / len(correct), groups, len(correct)))


def balanced_interval(correct: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> list[float]:
    """Of the mean of each class's recall. A rare class widens it."""
    numbers = np.unique(classes, return_inverse=True)[1]
    support = np.bincount(numbers)
    recalls = np.bincount(numbers, correct) / support
    residuals = (correct - recalls[numbers]) * balancing_weights(classes)
    kish_count = len(support) ** 2 / (1 / support).sum()
    share = float(recalls.mean())
    return wilson_interval(share, _effective_count(share, residuals, groups, kish_count))


def balancing_weights(classes: np.ndarray) -> np.ndarray:
    """For each clip. They add up to 1, and every class has an equal part of that."""
    numbers = np.unique(classes, return_inverse=True)[1]
    support = np.bincount(numbers)
    return 1 / (len(support) * support[numbers])


def paired_interval(gains: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> list[float]:
    """Of the weighted mean of each clip's gain, from -1 to 1. Within a single group, each clip counts alone."""
    mean = float(weights @ gains)
    units = groups if len(np.unique(groups)) > 1 else np.arange(len(groups))
    variance, count = _variance(weights * (gains - mean), units)
    # One more clip that went each way, so that a few which all agree are no proof.
    reach = scipy.special.stdtrit(max(count - 1, 1), 0.975) * np.sqrt(variance + 2 * weights.max() ** 2)
    return [float(max(mean - reach, -1)), float(min(mean + reach, 1))]


def mean_interval(values: np.ndarray, groups: np.ndarray) -> list[float]:
    """Student's, with a cluster-robust variance. Within a single group, each clip counts alone."""
    mean = float(values.mean())
    units = groups if len(np.unique(groups)) > 1 else np.arange(len(groups))
    variance, count = _variance((values - mean) / len(values), units)
    reach = float(scipy.special.stdtrit(max(count - 1, 1), 0.975) * np.sqrt(variance))
    return [mean - reach, mean + reach]


def resampled_counts(groups: np.ndarray) -> np.ndarray:
    """(RESAMPLES, rows): how often each row is drawn, when whole groups are. A single group's rows are drawn alone."""
    numbers = np.unique(groups, return_inverse=True)[1]
    numbers = numbers if numbers.max() else np.arange(len(groups))
    count = numbers.max() + 1
    return (
        np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(np.float32)[:, numbers]
    )


def resampled_interval(share: float, resamples: np.ndarray, most_count: float, groups: int) -> list[float]:
    """Wilson's, with the count that the resamples' spread implies. Unlike percentiles, it has a width at 100% too."""
    usable = resamples[np.isfinite(resamples)]
    variance = float(usable.var()) if len(usable) else 0.0
    count = min(most_count, share * (1 - share) / variance) if variance > 1e-12 and 0 < share < 1 else most_count
    return wilson_interval(share, _for_few_groups(count, groups) if groups > 1 else count)


def _variance(residuals: np.ndarray, groups: np.ndarray) -> tuple[float, int]:
    """Of a sum of residuals, from those of its groups. Returns the number of groups too."""
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], residuals)
    return float(np.square(totals).sum() * len(totals) / max(len(totals) - 1, 1)), len(totals)


def _effective_count(share: float, residuals: np.ndarray, groups: np.ndarray, most: float) -> float:
    variance, group_count = _variance(residuals, groups)
    if not 1 < group_count < len(groups):
        return most
    independent = min(most, share * (1 - share) / variance) if variance > 1e-12 else most
    return max(min(group_count, most), _for_few_groups(independent, group_count))


def _for_few_groups(count: float, groups: int) -> float:
    return float(count * (_Z / scipy.special.stdtrit(groups - 1, 0.975)) ** 2)
