import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.covariance import ShrunkCovariance

from wavesmith.metrics.thresholds import upper_bound
from wavesmith.nn.distance import fit_distance


@pytest.mark.parametrize(("count", "size"), [(60, 6), (5, 12)])
def test_it_is_the_mahalanobis_distance_to_the_two_nearest(count, size):
    random = np.random.default_rng(count)
    known, new = (random.normal(3, 1, (rows, size)) * np.arange(1, size + 1) for rows in (count, 9))
    precision = ShrunkCovariance(shrinkage=0.3).fit(known).precision_
    expected = np.sort(cdist(new, known, "mahalanobis", VI=precision))[:, :2].mean(1)
    np.testing.assert_allclose(np.exp(fit_distance(known, 16, 100, False).of(new)), expected, rtol=2e-3)


def test_a_direction_that_was_not_kept_still_counts():
    known = np.random.default_rng(0).normal(size=(300, 20)) * np.r_[9, 9, np.ones(18)]
    usual, strange = fit_distance(known, 2, 16, False).of(np.stack([known[0], known[0] + 30 * np.eye(20)[7]]))
    assert strange > usual + 1


@pytest.mark.parametrize("count", [4, 12, 39, 200])
def test_new_scores_pass_the_bound_at_about_the_stated_rate(count):
    scores = np.random.default_rng(count).normal(size=(1500, count + 20))
    passed = np.mean([row[count:] > upper_bound(row[:count], 0.05) for row in scores])
    assert 0.03 < passed < 0.058
