import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from wavesmith.metrics.false_accepts import ScoreTail


@pytest.mark.parametrize("truth", [stats.norm(0.1, 0.1), stats.logistic(0.1, 0.05), stats.norm(0.7, 0.12)])
@pytest.mark.parametrize(("rate", "least"), [(0.1, 0.08), (0.01, 0.005), (0.0005, 0.00002)])
def test_the_rate_holds_on_known_distributions_even_past_the_last_trial(truth, rate, least):
    tails = (ScoreTail.of(np.tanh(truth.rvs(1000, random_state=seed))) for seed in range(30))
    reached = np.mean([truth.sf(np.arctanh(tail.threshold(rate))) for tail in tails])
    assert least < reached < 1.6 * rate


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=300))
def test_a_lower_rate_never_lowers_the_threshold(scores):
    tail = ScoreTail.of(np.array(scores))
    thresholds = np.array([tail.threshold(rate) for rate in np.geomspace(0.5, 1e-12, 40)])
    assert (np.diff(thresholds) > -1e-9).all() and (np.abs(thresholds) <= 1).all()
