"""Folds for clips that name no groups.

With one speaker or microphone on both sides of a fold, every candidate scores almost perfectly, and one that has only
learned the voices looks as good as one that has learned the classes. So clips that sound alike share a fold.
"""

import warnings

import numpy as np

from wavesmith.nn.encoders.spectrum import BANDS

_LARGEST_SHARE = 0.5


def folds_by_sound(spectra: np.ndarray, classes: np.ndarray, units: np.ndarray, count: int) -> np.ndarray | None:
    """Clusters of each clip's mean spectrum, less that of its class. None if they would make poor folds.

    `spectra` are the vectors of the encoder `spectrum`. Clips of one unit, such as one recording, stay together.
    """
    from sklearn.cluster import KMeans

    colours = spectra[:, :BANDS]
    residuals = colours - _means(colours, classes)[classes]
    with warnings.catch_warnings(action="ignore"):  # Identical clips leave clusters empty, which is checked below.
        folds = KMeans(count, n_init=3, random_state=0).fit_predict(_means(residuals, units))[units]
    is_spread = all(len(set(folds[classes == number])) > 1 for number in np.unique(classes))
    return folds if is_spread and np.bincount(folds).max() <= _LARGEST_SHARE * len(folds) else None


def _means(rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    totals = np.zeros((numbers.max() + 1, rows.shape[1]))
    np.add.at(totals, numbers, rows)
    return totals / np.bincount(numbers).clip(min=1)[:, None]
