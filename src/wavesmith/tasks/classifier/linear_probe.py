"""A head for frozen features: a ridge regression on each block of them, and a mix learned by cross-validation."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wavesmith.metrics.calibration import fit_blend
from wavesmith.metrics.linear_head import LinearHead

_USUAL_GAIN = 8.0
"""From a regression's outputs, which lie between 0 and 1, to logits."""
_GAIN_SPREAD = 5.0
_INTERCEPT = 100.0
"""A constant feature this large is all but unpenalised."""


class LinearProbe(NamedTuple):
    head: LinearHead
    block_weights: np.ndarray
    crossed_logits: np.ndarray
    """For each clip, from regressions that never saw its fold."""


def fit_probe(
    copies: list[np.ndarray],
    classes: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray,
    blocks: np.ndarray,
    penalty: float,
) -> LinearProbe:
    """`copies` are (clips, features): the clips as recorded, then any augmented copies of them.

    `counts` say how much each clip counts, and `blocks` which block each feature is in: one layer under one pooling.
    """
    mean = copies[0].mean(0)
    deviation = copies[0].std(0)
    scale = 1 / (deviation + 0.01 * deviation.mean() + 1e-12)
    targets = torch.eye(classes.max() + 1)[np.tile(classes, len(copies))]
    roots = torch.from_numpy(np.tile(counts / len(copies), len(copies))).float().sqrt()[:, None]
    all_folds = torch.from_numpy(np.tile(folds, len(copies)))
    solutions = []
    crossed = []
    columns = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    for chosen in columns:
        standard = np.concatenate([(copy[:, chosen] - mean[chosen]) * scale[chosen] for copy in copies])
        features = torch.from_numpy(np.pad(standard, ((0, 0), (0, 1)), constant_values=_INTERCEPT))
        whole, without = _ridge_by_fold(features * roots, targets * roots, all_folds, penalty * len(chosen))
        predicted = torch.empty(len(classes), targets.shape[1])
        for fold, solution in without.items():
            rows = np.flatnonzero(folds == fold)
            predicted[rows] = features[rows] @ solution
        solutions.append(whole.numpy())
        crossed.append(predicted.numpy())
    by_block = np.stack(crossed, 1)
    mix = _mix(by_block, classes, counts)
    weight = np.zeros((targets.shape[1], len(blocks)), np.float32)
    for chosen, share, solved in zip(columns, mix, solutions, strict=True):
        weight[:, chosen] = share * solved[:-1].T
    bias = _INTERCEPT * mix @ np.array([solved[-1] for solved in solutions])
    return LinearProbe(LinearHead(mean, scale, weight, bias.astype(np.float32)), mix / mix.sum(), mix @ by_block)


def _ridge_by_fold(x: Tensor, y: Tensor, folds: Tensor, penalty: float) -> tuple[Tensor, dict[int, Tensor]]:
    """The solution from all rows, and for each fold that from the other rows."""
    numbers = folds.unique().tolist()
    if len(x) < x.shape[1]:
        wide = x.double()
        kernel = wide @ wide.T

        def from_rows(kept: Tensor) -> Tensor:
            return x[kept].T @ _solve(kernel[kept][:, kept], y[kept], penalty)

        return from_rows(folds >= 0), {fold: from_rows(folds != fold) for fold in numbers}
    grams = {fold: x[folds == fold].T @ x[folds == fold] for fold in numbers}
    products = {fold: x[folds == fold].T @ y[folds == fold] for fold in numbers}
    gram = torch.stack(list(grams.values())).sum(0)
    product = x.T @ y
    without = {fold: _solve(gram - grams[fold], product - products[fold], penalty) for fold in numbers}
    return _solve(gram, product, penalty), without


def _solve(gram: Tensor, product: Tensor, penalty: float) -> Tensor:
    penalised = gram.double() + penalty * torch.eye(len(gram), dtype=torch.float64)
    return torch.cholesky_solve(product.double(), torch.linalg.cholesky(penalised)).float()


def _mix(by_block: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """With few clips, the weights stay near an even mix."""
    (gain,) = fit_blend(by_block.mean(1, keepdims=True), classes, np.array([_USUAL_GAIN]), _GAIN_SPREAD, counts)
    even = gain / by_block.shape[1]
    return fit_blend(by_block, classes, np.full(by_block.shape[1], even), even, counts)
