"""The head for frozen features, and the choice of a blend."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from wavesmith.apps.selection.blending import choose_blend
from wavesmith.tasks.classifier.linear_probe import fit_probe


@pytest.mark.parametrize(("clips", "size"), [(30, 80), (200, 12)])
def test_the_probe_is_scikit_learns_ridge_out_of_fold_too(clips, size):
    random = np.random.default_rng(0)
    classes = np.arange(clips) % 3
    folds = np.arange(clips) // 3 % 5
    counts = np.array([0.5, 1.0, 1.5])[classes]
    vectors = (random.standard_normal((3, size))[classes] + 2 * random.standard_normal((clips, size))).astype("f")
    copy = vectors + random.standard_normal(vectors.shape).astype("f")
    probe = fit_probe([vectors, copy], classes, counts, folds, np.zeros(size, int), 0.4)

    def ridge(rows):
        features = (np.concatenate([vectors[rows], copy[rows]]) - probe.head.mean) * probe.head.scale
        fitted = Ridge(0.4 * size).fit(features, np.eye(3)[np.tile(classes[rows], 2)], np.tile(counts[rows] / 2, 2))
        return fitted.predict((vectors - probe.head.mean) * probe.head.scale)

    whole = ridge(folds >= 0)
    gain = (probe.head.logits(vectors) * whole).sum() / (whole * whole).sum()
    np.testing.assert_allclose(probe.head.logits(vectors) / gain, whole, atol=2e-3)
    for fold in range(5):
        inside = folds == fold
        np.testing.assert_allclose(probe.crossed_logits[inside] / gain, ridge(~inside)[inside], atol=2e-3)


def test_the_mix_finds_the_layer_that_knows_and_noise_stays_at_chance():
    random = np.random.default_rng(0)
    classes = np.arange(400) % 4
    folds = np.arange(400) // 4 % 5
    layers = np.arange(300) // 100
    noise = random.standard_normal((400, 300)).astype("f")
    signal = (0.25 * random.standard_normal((4, 300))[classes] * (layers == 1)).astype("f")
    assert fit_probe([noise + signal], classes, np.ones(400), folds, layers, 0.4).block_weights[1] > 0.8
    blind = fit_probe([noise], classes, np.ones(400), folds, layers, 0.4)
    assert np.mean(blind.crossed_logits.argmax(1) == classes) < 0.32


def test_a_blend_takes_independent_evidence_and_leaves_a_twin_and_noise():
    random = np.random.default_rng(0)
    classes = np.arange(600) % 3
    first, second = (1.5 * (1.5 * np.eye(3)[classes] + random.standard_normal((600, 3))) for _ in range(2))
    logits = np.stack([random.standard_normal((600, 3)), first, first, second], 1)
    blend = choose_blend(logits, classes, np.ones(600), most=4)
    assert sorted(blend.members) == [1, 3]
    np.testing.assert_allclose(blend.weights, 1, atol=0.2)  # independent likelihoods multiply
