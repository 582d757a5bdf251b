"""Heads for frozen features, for any kind of target. Each is fitted at once, and cross-validated as it is fitted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wavesmith.metrics.answers import Answers
from wavesmith.metrics.linear_head import LinearHead, logistic_head
from wavesmith.nn.probe_head import likeness

_USUAL_GAINS = {"classes": 8.0, "several": 8.0, "values": 1.0}
"""From a regression's outputs to a model's: for labels, from between 0 and 1 to logits."""
_USUAL_OFFSET = 4.0
"""What is taken from the logit of each of several labels."""
_GAIN_SPREAD = 0.6
"""As a share of the usual gain."""
_INTERCEPT = 100.0
"""A constant feature this large is all but unpenalised."""
_KERNEL_PENALTY = 0.05
_PLAIN_PENALTY = 10.0
"""scikit-learn's C = 0.1."""
_UNSEEN_LOGIT = -10.0


class Probe(NamedTuple):
    head: LinearHead
    """With anchors, its weight reads the likeness of the standardised features to each of those."""
    crossed_outputs: np.ndarray
    """For each clip, from regressions that never saw its fold."""
    block_weights: np.ndarray = np.ones(1)
    anchors: np.ndarray | None = None

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """Those of a `ProbeHead`."""
        arrays = self.head._asdict() | ({} if self.anchors is None else {"anchors": self.anchors})
        return {name: array.astype(np.float32) for name, array in arrays.items()}


def fit_probe(
    copies: list[np.ndarray], answers: Answers, folds: np.ndarray, blocks: np.ndarray, penalty: float
) -> Probe:
    """A ridge regression on each block of features, and a mix of those that cross-validation learns.

    `copies` are (clips, features): the clips as recorded, then any augmented copies of them.
    `blocks` say which block each feature is in: one layer under one pooling.
    """
    mean, scale = _standardisation(copies[0])
    targets = torch.from_numpy(np.tile(answers.rows, (len(copies), 1))).float()
    roots = torch.from_numpy(np.tile(answers.counts / len(copies), len(copies))).float().sqrt()[:, None]
    all_folds = torch.from_numpy(np.tile(folds, len(copies)))
    solutions = []
    crossed = []
    columns = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    for chosen in columns:
        standard = np.concatenate([(copy[:, chosen] - mean[chosen]) * scale[chosen] for copy in copies])
        features = torch.from_numpy(np.pad(standard, ((0, 0), (0, 1)), constant_values=_INTERCEPT))
        whole, without = _ridge_by_fold(features * roots, targets * roots, all_folds, penalty * len(chosen))
        predicted = torch.empty(answers.rows.shape)
        for fold, solution in without.items():
            rows = np.flatnonzero(folds == fold)
            predicted[rows] = features[rows] @ solution
        solutions.append(whole.numpy())
        crossed.append(predicted.numpy())
    by_block = np.stack(crossed, 1)
    mix, offset = _mix(by_block, answers)
    weight = np.zeros((targets.shape[1], len(blocks)), np.float32)
    for chosen, share, solved in zip(columns, mix, solutions, strict=True):
        weight[:, chosen] = share * solved[:-1].T
    bias = _INTERCEPT * mix @ np.array([solved[-1] for solved in solutions]) - offset
    return Probe(LinearHead(mean, scale, weight, bias), mix @ by_block - offset, mix / mix.sum())


def fit_kernel_probe(vectors: np.ndarray, answers: Answers, folds: np.ndarray) -> Probe:
    """Kernel ridge regression, which suits a label whose examples lie in several places, as a bird's calls do."""
    mean, scale = _standardisation(vectors)
    anchors = torch.from_numpy((vectors - mean) * scale)
    kernel = likeness(anchors.double(), anchors.double()).numpy()

    def fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        usual = np.average(answers.rows[rows], 0, answers.counts[rows])
        penalised = kernel[np.ix_(rows, rows)] + np.diag(_KERNEL_PENALTY / answers.counts[rows])
        return np.linalg.solve(penalised, answers.rows[rows] - usual), usual

    def predict(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        weights, usual = fit(rows)
        return kernel[np.ix_(others, rows)] @ weights + usual

    crossed = _cross_validated(predict, folds, answers)
    (gain,), offset = _mix(crossed[:, None], answers)
    weights, usual = fit(np.arange(len(folds)))
    head = LinearHead(mean, scale, gain * weights.T, gain * usual - offset)
    return Probe(head, gain * crossed - offset, anchors=anchors.numpy())


def fit_plain_probe(vectors: np.ndarray, answers: Answers, folds: np.ndarray, is_used: np.ndarray) -> Probe:
    """What a tutorial would do: logistic regression on the features that `is_used` marks, for one class a clip."""
    classes = answers.rows.argmax(1)
    used = vectors[:, is_used]

    def predict(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        logits = np.full((len(others), answers.rows.shape[1]), _UNSEEN_LOGIT)
        known = np.unique(classes[rows])
        logits[:, known] = fit(rows).logits(used[others]) if len(known) > 1 else 0
        return logits

    def fit(rows: np.ndarray) -> LinearHead:
        return logistic_head(used[rows], classes[rows], answers.counts[rows], penalty=_PLAIN_PENALTY)

    crossed = _cross_validated(predict, folds, answers)
    (gain,) = answers.fit_weights(crossed[:, None], np.ones(1), _GAIN_SPREAD)
    fitted = fit(np.arange(len(folds)))
    mean, scale = _standardisation(vectors)
    weight = np.zeros((len(fitted.bias), vectors.shape[1]), np.float32)
    weight[:, is_used] = gain * fitted.weight * fitted.scale / scale[is_used]
    return Probe(LinearHead(mean, scale, weight, gain * fitted.bias), gain * crossed)


def _standardisation(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    deviation = vectors.std(0)
    return vectors.mean(0), 1 / (deviation + 0.01 * deviation.mean() + 1e-12)


def _cross_validated(
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray], folds: np.ndarray, answers: Answers
) -> np.ndarray:
    """`predict` is given the rows to fit to, and then the rows to give outputs for."""
    crossed = np.empty(answers.rows.shape)
    for fold in np.unique(folds):
        crossed[folds == fold] = predict(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
    return crossed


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


def _mix(by_block: np.ndarray, answers: Answers) -> tuple[np.ndarray, float]:
    """Each block's weight, and what to take from their sum. With few clips, the weights stay near an even mix."""
    usual = np.array([_USUAL_GAINS[answers.kind], _USUAL_OFFSET])
    # An offset changes nothing among classes, and a number's regression has its own.
    is_offset = answers.kind == "several"
    constant = np.full_like(by_block[:, :1], -float(is_offset))
    even_mix = np.concatenate([by_block.mean(1, keepdims=True), constant], 1)
    gain, offset = answers.fit_weights(even_mix, usual, _GAIN_SPREAD * usual)
    usual = np.append(np.full(by_block.shape[1], gain / by_block.shape[1]), offset)
    *mix, offset = answers.fit_weights(np.concatenate([by_block, constant], 1), usual, usual)
    return np.array(mix), offset * is_offset
