"""Ridge regression for one number, with its penalty chosen on held-out groups."""

import numpy as np

_PENALTIES = np.logspace(-4, 2, 13)
"""For each feature."""
_FOLDS = 5


def fit_ridge(features: np.ndarray, values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights and the bias. Within a single group, clips are held out alone."""
    features = features.astype(float)
    numbers = np.unique(groups, return_inverse=True)[1]
    folds = (numbers if numbers.any() else np.arange(len(values))) % _FOLDS
    errors = np.zeros(len(_PENALTIES))
    for fold in np.unique(folds):
        is_held = folds == fold
        weights, biases = ridge_path(features[~is_held], values[~is_held], _PENALTIES * features.shape[1])
        errors += np.abs(features[is_held] @ weights + biases - values[is_held, None]).sum(0)
    weights, biases = ridge_path(features, values, _PENALTIES[[errors.argmin()]] * features.shape[1])
    return weights[:, 0], float(biases[0])


def ridge_path(features: np.ndarray, values: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(features, penalties) weights, and their biases, from one decomposition of the smaller Gram matrix."""
    x = features - features.mean(0)
    y = values - values.mean()
    if len(x) < x.shape[1]:
        sizes, basis = np.linalg.eigh(x @ x.T)
        weights = x.T @ (basis @ ((basis.T @ y)[:, None] / (sizes[:, None] + penalties)))
    else:
        sizes, basis = np.linalg.eigh(x.T @ x)
        weights = basis @ ((basis.T @ (x.T @ y))[:, None] / (sizes[:, None] + penalties))
    return weights, values.mean() - features.mean(0) @ weights
