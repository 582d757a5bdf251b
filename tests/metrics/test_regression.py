import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import Ridge

from wavesmith.metrics.regression import prediction_reach, regression_metrics
from wavesmith.metrics.ridge import ridge_path


def test_the_figures_are_scikit_learns_and_the_interval_is_over_groups():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(8), 5)
    truth = random.normal(100, 20, 40)
    predicted = truth + random.normal(0, 5, 8)[groups] + random.normal(size=40)
    found = regression_metrics(predicted, truth, np.full(40, 95.0), groups)
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(truth, predicted))
    assert found["rmse"] == pytest.approx(metrics.mean_squared_error(truth, predicted) ** 0.5)
    assert found["r_squared"] == pytest.approx(metrics.r2_score(truth, predicted))
    assert found["baseline_mae"] == pytest.approx(metrics.mean_absolute_error(truth, np.full(40, 95)))
    by_group = np.abs(predicted - truth).reshape(8, 5).mean(1)
    assert found["mae_interval"] == pytest.approx(list(stats.ttest_1samp(by_group, 0).confidence_interval()))
    assert found["beats_baseline"]
    assert not regression_metrics(95 + random.normal(size=40), truth, np.full(40, 95.0), groups)["beats_baseline"]


@pytest.mark.parametrize(("count", "size"), [(1, 8), (3, 5), (40, 1)])
def test_the_prediction_interval_holds_nine_in_ten_values_of_new_groups(count, size):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(count), size)
    draws = (random.normal(size=count)[groups] + random.normal(0, 0.3, count * size) for _ in range(500))
    reaches = np.array([prediction_reach(errors, groups) for errors in draws])
    coverage = np.mean(2 * stats.norm.cdf(reaches / 1.09**0.5) - 1)
    assert coverage > 0.885
    assert count < 20 or coverage < 0.92  # With few groups it errs on the wide side.


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
def test_the_ridge_is_scikit_learns(shape):
    random = np.random.default_rng(0)
    features = random.normal(3, 1, shape)
    values = random.normal(9, 1, shape[0])
    weights, biases = ridge_path(features, values, np.array([0.1, 7.0]))
    oracle = Ridge(7.0).fit(features, values)
    np.testing.assert_allclose([*weights[:, 1], biases[1]], [*oracle.coef_, oracle.intercept_], atol=1e-8)
