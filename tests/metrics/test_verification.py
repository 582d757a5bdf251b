import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from wavesmith.metrics.calibration import fit_logistic
from wavesmith.metrics.verification import RankedTrials, error_intervals, error_rates


def scored(seed, count, decimals=8):
    random = np.random.default_rng(seed)
    is_target = np.arange(count) % 3 == 0
    return (random.standard_normal(count) + 2 * is_target).round(decimals), is_target


@given(seed=st.integers(0, 999), count=st.integers(4, 300), decimals=st.sampled_from([0, 1, 8]))
def test_rates_match_scikit_learn_and_brute_force(seed, count, decimals):
    scores, is_target = scored(seed, count, decimals)
    false_accepts, hits, _ = roc_curve(is_target, scores)
    eer = brentq(lambda x: 1 - x - np.interp(x, false_accepts + 1e-12 * np.arange(len(hits)), hits), -1e-6, 1 + 1e-6)
    costs = [(scores[is_target] < t).mean() + 99 * (scores[~is_target] >= t).mean() for t in [*scores, np.inf]]
    assert error_rates(scores, is_target)[:2] == pytest.approx((eer, min(costs)), abs=1e-6)


def test_equal_scores_are_chance():
    assert error_rates(np.zeros(10), np.arange(10) < 3)[:2] == (0.5, 1.0)


def test_weights_act_like_repeated_trials():
    (scores, is_target) = scored(0, 200)
    weights = np.random.default_rng(1).integers(0, 4, 200)
    ranked = RankedTrials(scores, is_target)
    expected = error_rates(scores.repeat(weights), is_target.repeat(weights))
    assert ranked.rates([weights[ranked.targets], weights[ranked.others]])[:2] == pytest.approx(expected[:2])


def test_the_interval_widens_when_errors_cluster_by_speaker():
    random = np.random.default_rng(0)
    speakers = random.integers(20, size=(8000, 2))
    speakers[:2000, 1] = speakers[:2000, 0]
    is_target = speakers[:, 0] == speakers[:, 1]
    widths = []
    for shifts in (random.standard_normal(8000), random.standard_normal(20)[speakers[:, 0]]):
        scores = random.standard_normal(8000) + is_target * (3 + shifts)
        (low, high), _ = error_intervals(scores, is_target, speakers)
        assert low < error_rates(scores, is_target).eer < high
        widths.append(high - low)
    assert widths[1] > 2 * widths[0]


def test_a_perfect_score_on_few_trials_is_not_certain():
    speakers = np.array([[a, b] for a in range(10) for b in range(10)])
    is_target = speakers[:, 0] == speakers[:, 1]
    assert error_intervals(is_target * 1.0, is_target, speakers)[0] == [0, 0.3]


def test_calibration_recovers_the_true_likelihood_ratio():
    # For N(2, 1) against N(0, 1) it is 2x - 2, whatever the share of targets.
    assert fit_logistic(*scored(0, 60000))[:2] == pytest.approx((2, -2), abs=0.06)
    assert fit_logistic(np.array([0.0, 0.1, 0.9, 1.0]), np.arange(4) > 1)[0] < 5
