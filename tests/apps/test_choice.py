"""What the preset auto chooses, on fixed scores and embeddings whose right answer is known."""

from itertools import product

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from wavesmith.apps.selection.choice import Entry, choose
from wavesmith.apps.selection.conditions import folds_by_sound
from wavesmith.metrics.answers import Answers
from wavesmith.tasks.common.linear_probe import fit_probe

CLASSES = np.arange(600) % 3
ANSWERS = Answers.of_classes(CLASSES)


def scores(separation, seed):
    """The exact log-likelihoods of a measurement whose class means lie this far out, in deviations of its noise."""
    return separation * (separation * ANSWERS.rows + np.random.default_rng(seed).standard_normal((600, 3)))


def on_one_fold(logits):
    return np.where(np.arange(600)[:, None] < 150, logits, np.nan)


def test_a_clearly_better_model_wins_however_large():
    assert list(choose([Entry(scores(1, 0), 0.1), Entry(scores(2, 1), 300)], ANSWERS)) == [1]


def test_of_equals_the_smaller_wins_and_then_the_earlier():
    best = scores(1.5, 0)
    equal = best + 0.1 * np.random.default_rng(3).standard_normal(best.shape)
    assert ANSWERS.losses(equal).mean() > ANSWERS.losses(best).mean()
    assert list(choose([Entry(best, 80), Entry(equal, 30)], ANSWERS, 3)) == [1]
    assert list(choose([Entry(equal, 30), Entry(best, 30)], ANSWERS, 3)) == [0]


def test_models_that_are_all_but_perfect_are_not_blended():
    entries = [Entry(gap * ANSWERS.rows, megabytes) for gap, megabytes in ((9, 83), (6, 33), (7, 353))]
    assert list(choose(entries, ANSWERS, 3)) == [1]


def test_a_gain_within_its_standard_error_is_no_gain():
    few = ANSWERS.select(np.arange(30))
    small = Entry(scores(1.5, 0)[:30], 1)
    large = Entry(scores(1.5, 13)[:30], 80)
    assert few.losses(large.outputs).mean() < few.losses(small.outputs).mean() - 0.03
    assert list(choose([small, large], few)) == [0]


def test_a_blend_takes_independent_evidence_and_leaves_a_twin_and_noise():
    first, second = scores(1.5, 1), scores(1.5, 2)
    noise = np.random.default_rng(0).standard_normal((600, 3))
    weights = choose([Entry(logits, 1) for logits in (noise, first, first, second)], ANSWERS, 4)
    assert sorted(weights) == [1, 3]
    np.testing.assert_allclose(list(weights.values()), 1, atol=0.2)  # Independent likelihoods multiply.


def test_two_heads_of_one_encoder_are_never_blended():
    assert len(choose([Entry(scores(1.5, seed), 1, "whisper") for seed in (1, 2)], ANSWERS, 2)) == 1


@pytest.mark.parametrize(("limit", "expected"), [(0.1, []), (1, [0]), (30.2, [1]), (31, [0, 1]), (200, [0, 1, 2])])
def test_the_size_limit_holds_for_the_whole_blend(limit, expected):
    entries = [Entry(scores(1.2, 0), 0.4), Entry(scores(1.7, 1), 30), Entry(scores(1.7, 2), 80)]
    assert sorted(choose(entries, ANSWERS, 3, limit)) == expected


def test_a_model_that_one_fold_judged_must_beat_the_others_there_or_match_them_at_a_smaller_size():
    frozen = Entry(scores(1.5, 0), 30)
    assert list(choose([frozen, Entry(on_one_fold(scores(3, 1)), 40)], ANSWERS)) == [1]
    assert list(choose([frozen, Entry(on_one_fold(frozen.outputs), 40)], ANSWERS)) == [0]
    slightly_better = on_one_fold(frozen.outputs + 0.01 * ANSWERS.rows)
    assert list(choose([frozen, Entry(slightly_better, 0.4)], ANSWERS)) == [1]
    slightly_worse = on_one_fold(frozen.outputs - 0.01 * ANSWERS.rows)
    assert list(choose([frozen, Entry(slightly_worse, 0.4)], ANSWERS)) == [0]
    assert list(choose([frozen, Entry(slightly_worse, 0.4)], ANSWERS, most_megabytes=1)) == [1]


def test_two_models_that_each_know_half_of_several_labels_are_blended():
    random = np.random.default_rng(0)
    truth = random.random((400, 6)) < 0.5
    knowing = 2 * (2 * (truth - 0.5) + random.standard_normal(truth.shape))
    halves = [knowing * (np.arange(6) // 3 == half) for half in (0, 1)]
    weights = choose([Entry(logits, 1) for logits in halves], Answers("several", 1.0 * truth, np.ones(400)), 2)
    np.testing.assert_allclose([weights[0], weights[1]], 1, atol=0.2)


def test_numbers_are_blended_by_the_inverse_of_each_models_error_variance():
    random = np.random.default_rng(0)
    truth = random.standard_normal((4000, 1))
    entries = [Entry(truth + noise * random.standard_normal(truth.shape), 1) for noise in (0.4, 0.4 * 2**0.5)]
    weights = choose(entries, Answers("values", truth, np.ones(4000)), 2)
    assert weights[0] / weights[1] == pytest.approx(2, abs=0.2)


def test_without_groups_a_model_that_has_only_learned_the_speakers_is_found_out():
    random = np.random.default_rng(0)
    speakers, classes, _ = np.array(list(product(range(4), range(3), range(25)))).T
    spectra = 2 * random.standard_normal((4, 64))[speakers] + random.standard_normal((3, 64))[classes]
    spectra += random.standard_normal(spectra.shape)
    general = 0.3 * random.standard_normal((3, 40))[classes] + random.standard_normal((300, 40))
    by_speaker = random.standard_normal((4, 3, 40))[speakers, classes] + random.standard_normal((300, 40))
    answers = Answers.of_classes(classes)

    def chosen(folds):
        probes = [fit_probe([np.float32(x)], answers, folds, np.zeros(40), 0.4) for x in (general, by_speaker)]
        return list(choose([Entry(probe.crossed_outputs, 1) for probe in probes], answers))

    folds = folds_by_sound(spectra, classes, np.arange(300), 4)
    assert adjusted_rand_score(speakers, folds) == 1
    assert chosen(folds) == [0] and chosen(np.arange(300) % 4) == [1]


def test_folds_by_sound_keep_a_recording_whole_and_give_way_if_one_would_hold_most_clips():
    spectra = np.random.default_rng(0).standard_normal((120, 64))
    recordings = np.arange(120) // 3
    folds = folds_by_sound(spectra, recordings % 2, recordings, 5)
    assert (folds.reshape(-1, 3) == folds[::3, None]).all()
    spectra[:12] *= 50
    assert folds_by_sound(spectra, recordings % 2, recordings, 5) is None


def test_hundreds_of_megabytes_need_a_surer_gain():
    few = ANSWERS.select(np.arange(90))
    small, large = scores(1.5, 0)[:90], scores(1.8, 1)[:90]
    gains = few.losses(small) - few.losses(large)
    assert 1 < gains.mean() / (gains.std() / np.sqrt(90)) < 2.5
    assert list(choose([Entry(small, 30), Entry(large, 31)], few)) == [1]
    assert list(choose([Entry(small, 30), Entry(large, 700)], few)) == [0]
