"""The heads for frozen features, against scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wavesmith.metrics.answers import Answers
from wavesmith.nn.probe_head import ProbeHead
from wavesmith.tasks.common.linear_probe import fit_kernel_probe, fit_plain_probe, fit_probe


@pytest.mark.parametrize(("clips", "size"), [(30, 80), (200, 12)])
def test_the_probe_is_scikit_learns_ridge_out_of_fold_too(clips, size):
    random = np.random.default_rng(0)
    classes = np.arange(clips) % 3
    folds = np.arange(clips) // 3 % 5
    counts = np.array([0.5, 1.0, 1.5])[classes]
    vectors = (random.standard_normal((3, size))[classes] + 2 * random.standard_normal((clips, size))).astype("f")
    copy = vectors + random.standard_normal(vectors.shape).astype("f")
    probe = fit_probe([vectors, copy], Answers.of_classes(classes, counts), folds, np.zeros(size, int), 0.4)

    def ridge(rows):
        features = (np.concatenate([vectors[rows], copy[rows]]) - probe.head.mean) * probe.head.scale
        fitted = Ridge(0.4 * size).fit(features, np.eye(3)[np.tile(classes[rows], 2)], np.tile(counts[rows] / 2, 2))
        return fitted.predict((vectors - probe.head.mean) * probe.head.scale)

    whole = ridge(folds >= 0)
    gain = (probe.head.logits(vectors) * whole).sum() / (whole * whole).sum()
    np.testing.assert_allclose(probe.head.logits(vectors) / gain, whole, atol=2e-3)
    for fold in range(5):
        inside = folds == fold
        np.testing.assert_allclose(probe.crossed_outputs[inside] / gain, ridge(~inside)[inside], atol=2e-3)


def test_the_mix_finds_the_layer_that_knows_and_noise_stays_at_chance():
    random = np.random.default_rng(0)
    classes = np.arange(400) % 4
    folds = np.arange(400) // 4 % 5
    layers = np.arange(300) // 100
    noise = random.standard_normal((400, 300)).astype("f")
    signal = (0.25 * random.standard_normal((4, 300))[classes] * (layers == 1)).astype("f")
    assert fit_probe([noise + signal], Answers.of_classes(classes), folds, layers, 0.4).block_weights[1] > 0.8
    blind = fit_probe([noise], Answers.of_classes(classes), folds, layers, 0.4)
    assert np.mean(blind.crossed_outputs.argmax(1) == classes) < 0.32


def outputs_of(probe, vectors):
    head = ProbeHead(vectors.shape[1], len(probe.head.bias), 0 if probe.anchors is None else len(probe.anchors))
    head.load_state_dict({name: torch.from_numpy(array) for name, array in probe.weights.items()})
    return head(torch.from_numpy(vectors)).detach().numpy()


def test_the_kernel_head_is_scikit_learns_kernel_ridge_and_learns_what_no_line_can():
    vectors = np.random.default_rng(0).standard_normal((300, 2)).astype("f")
    truth = np.column_stack([vectors.prod(1) > 0, np.abs(vectors[:, 0]) > 1]).astype("f")
    folds = np.arange(200) % 5
    probe = fit_kernel_probe(vectors[:200], Answers("several", truth[:200], np.ones(200)), folds)
    standard = (vectors - probe.head.mean) * probe.head.scale

    def oracle(rows, others):
        usual = truth[rows].mean(0)
        fitted = KernelRidge(0.05, kernel="rbf", gamma=0.75 / 2).fit(standard[rows], truth[rows] - usual)
        return fitted.predict(standard[others]) + usual

    new = outputs_of(probe, vectors[200:])
    line = np.polyfit(oracle(np.arange(200), np.arange(200, 300)).ravel(), new.ravel(), 1)
    np.testing.assert_allclose(new, np.polyval(line, oracle(np.arange(200), np.arange(200, 300))), atol=0.02)
    crossed = oracle(np.flatnonzero(folds != 0), np.flatnonzero(folds == 0))
    np.testing.assert_allclose(probe.crossed_outputs[folds == 0], np.polyval(line, crossed), atol=0.02)
    assert np.mean((new > 0) == truth[200:]) > 0.9


def test_the_plain_head_is_scikit_learns_logistic_regression_on_the_marked_features():
    random = np.random.default_rng(0)
    classes = np.arange(150) % 3
    folds = np.arange(150) // 3 % 5
    vectors = (5 + random.standard_normal((3, 20))[classes] + 2 * random.standard_normal((150, 20))).astype("f")
    probe = fit_plain_probe(vectors, Answers.of_classes(classes), folds, np.arange(20) < 10)
    oracle = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    crossed = cross_val_predict(oracle, vectors[:, :10], classes, cv=PredefinedSplit(folds), method="decision_function")
    gain = np.abs(probe.crossed_outputs).sum() / np.abs(crossed).sum()
    np.testing.assert_allclose(probe.crossed_outputs / gain, crossed, atol=0.03)
    whole = oracle.fit(vectors[:, :10], classes).decision_function(vectors[:, :10])
    np.testing.assert_allclose(outputs_of(probe, vectors) / gain, whole, atol=0.03)
