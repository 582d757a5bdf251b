"""Against scikit-learn, and by simulation."""

import numpy as np
import pytest
from sklearn import metrics as sklearn

from wavesmith.metrics.classification import against_guessing
from wavesmith.metrics.intervals import balanced_interval, paired_interval, resampled_counts
from wavesmith.metrics.multi_label import crossed_thresholds, fit_thresholds, multi_label_metrics
from wavesmith.metrics.ranking import class_curves, class_metrics


@pytest.mark.parametrize("seed", range(6))
def test_one_class_against_the_rest_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth = random.random(90) < 0.3
    scores = (truth + random.normal(size=90)).round(seed % 3)  # rounding makes ties
    found = scores > 0.5
    groups = np.arange(90) // 6
    ours = class_metrics(scores, truth, found, groups, resampled_counts(groups))
    assert ours["roc_auc"] == pytest.approx(sklearn.roc_auc_score(truth, scores))
    assert ours["average_precision"] == pytest.approx(sklearn.average_precision_score(truth, scores))
    assert ours["sensitivity"] == pytest.approx(sklearn.recall_score(truth, found))
    assert ours["specificity"] == pytest.approx(sklearn.recall_score(truth, found, pos_label=False))
    for name in ("roc_auc", "average_precision", "sensitivity", "specificity"):
        assert ours[f"{name}_interval"][0] < ours[name] < ours[f"{name}_interval"][1]
    curves = class_curves(scores, truth)
    theirs = {
        "roc": np.stack(sklearn.roc_curve(truth, scores, drop_intermediate=False)[:2], 1),
        "precision_recall": np.stack(sklearn.precision_recall_curve(truth, scores)[1::-1], 1),
    }
    for name, points in theirs.items():
        assert np.abs(np.array(curves[name])[1:, None] - points).max(2).min(1).max() < 1e-4


def test_a_perfect_area_from_few_clips_is_not_certain_and_a_missing_side_gives_none():
    truth = np.arange(10) < 5
    groups = np.arange(10)
    assert class_metrics(1.0 * truth, truth, truth, groups, resampled_counts(groups))["roc_auc_interval"][0] < 0.8
    none = class_metrics(1.0 * truth, truth & False, truth, groups, resampled_counts(groups))
    assert none["roc_auc"] is none["sensitivity"] is None and none["specificity"] == 0.5


def test_always_naming_the_commonest_class_beats_nothing():
    truth = np.repeat([0, 1, 2], [170, 20, 10])
    found = against_guessing(np.zeros(200, int), truth, ["hungry", "tired", "pain"], np.arange(200) // 2)
    assert found["balanced_accuracy"] == pytest.approx(sklearn.balanced_accuracy_score(truth, np.zeros(200, int)))
    assert (found["majority_label"], found["majority_accuracy"]) == ("hungry", 0.85)
    assert not found["beats_chance"] and not found["beats_majority"]


@pytest.mark.parametrize(
    ("groups", "clips", "shares"), [(2, 100, (0.5, 0.5)), (8, 30, (0.5, 0.5)), (40, 5, (0.8, 0.15, 0.05))]
)
@pytest.mark.parametrize("has_one_label", [False, True])
def test_a_guess_is_seldom_said_to_beat_chance(groups, clips, shares, has_one_label):
    """The guess is the same for all of a group's clips of a class, as from a model that has learned voices."""
    random = np.random.default_rng(0)
    numbers = np.repeat(range(groups), clips)
    verdicts = []
    for _ in range(300):
        truth = random.choice(len(shares), groups * clips, p=shares)
        truth = truth[::clips][numbers] if has_one_label else truth
        guesses = random.choice(len(shares), (groups, len(shares)), p=shares)[numbers, truth]
        verdicts.append(against_guessing(guesses, truth, list("abc"), numbers)["beats_chance"])
    assert np.mean(verdicts) <= 0.06


def test_intervals_hold_the_truth_when_groups_differ():
    random = np.random.default_rng(0)
    groups = np.arange(300) // 15
    held = []
    for _ in range(300):
        classes = (random.random(300) < 0.15).astype(int)
        correct = random.random(300) < random.uniform(0.5, 1, 20)[groups]
        other = random.random(300) < 0.65
        scores = classes * random.uniform(0, 2, 20)[groups] + random.normal(size=300)
        area = class_metrics(scores, classes > 0, correct, groups, resampled_counts(groups))["roc_auc_interval"]
        gain = paired_interval(1.0 * correct - other, np.full(300, 1 / 300), groups)
        intervals = (balanced_interval(correct, classes, groups), gain, area)
        held.append([low < true < high for (low, high), true in zip(intervals, (0.75, 0.1, 0.743), strict=True)])
    assert (np.mean(held, 0) > 0.91).all()


def test_several_labels_agree_with_scikit_learn_and_thresholds_with_brute_force():
    random = np.random.default_rng(0)
    truth = random.random((120, 3)) < [0.5, 0.2, 0.1]
    scores = 0.3 * truth + 0.6 * random.random((120, 3))
    thresholds = fit_thresholds(scores, truth)
    found = scores >= thresholds
    ours = multi_label_metrics(found, truth, list("abc"), np.arange(120))
    for average in ("macro", "micro"):
        assert ours[f"{average}_f1"] == pytest.approx(sklearn.f1_score(truth, found, average=average))
    assert ours["accuracy"] == pytest.approx(sklearn.accuracy_score(truth, found))
    assert ours["chance"] == pytest.approx(sklearn.f1_score(truth, truth | True, average="macro"))
    best = max(sklearn.f1_score(truth[:, 1], scores[:, 1] >= value) for value in scores[:, 1])
    assert ours["classes"]["b"]["f1"] == pytest.approx(best)
    crossed = crossed_thresholds(scores, truth, np.arange(120))
    np.testing.assert_array_equal(crossed[0], fit_thresholds(scores[1::2], truth[1::2]))
