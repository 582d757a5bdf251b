"""Precision and corrected counts from a reviewed sample."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from wavesmith.metrics.corrected_counts import corrected_counts
from wavesmith.metrics.reviewed_sample import ReviewedSample, draw_sample


def table(rows=1000, seed=0):
    random = np.random.default_rng(seed)
    scores = random.normal(size=rows)
    return scores, random.random(rows) < expit(2 * scores)


def answers(truth, rows):
    verdicts = np.full(len(truth), "", object)
    verdicts[rows] = np.where(truth[rows], "yes", "no")
    return verdicts.tolist()


@pytest.mark.parametrize("rows", [150, 1000])
def test_the_interval_holds_the_truth_in_200_reviews_of_100_rows(rows):
    held = []
    for seed in range(200):
        scores, truth = table(rows, seed)
        drawn = draw_sample(scores, 100, seed=seed)
        sample = ReviewedSample(scores, answers(truth, drawn), drawn)
        found = [sample.precision(threshold) for threshold in (-np.inf, 0, 1)]
        held.append([one.low - 1e-9 <= truth[scores >= one.threshold].mean() <= one.high + 1e-9 for one in found])
        assert found[0].high - found[0].low < 0.3
    assert np.mean(held, axis=0).min() >= 0.92


def test_without_scores_the_interval_is_scipys_exact_one():
    truth = np.arange(20_000) % 3 == 0
    drawn = draw_sample(np.zeros(len(truth)), 40)
    found = ReviewedSample(np.zeros(len(truth)), answers(truth, drawn), drawn).precision()
    expected = binomtest(int(truth[drawn].sum()), 40).proportion_ci()
    assert (found.precision, found.low, found.high) == pytest.approx((truth[drawn].mean(), *expected), abs=1e-3)


def test_a_sample_spans_the_scores_and_grows_without_changing():
    scores, _ = table()
    drawn = draw_sample(scores, 100)
    assert draw_sample(scores, 30) == drawn[:30] and len(set(drawn)) == 100
    assert np.histogram(scores[drawn], np.quantile(scores, np.linspace(0, 1, 11)))[0].min() >= 3
    assert sorted(draw_sample(scores[:5], 100)) == list(range(5)) and draw_sample([], 10) == []


def test_rows_from_the_top_are_no_sample_and_a_whole_review_is_exact():
    scores, truth = table()
    top = np.argsort(-scores)[:100]
    sample = ReviewedSample(scores, answers(truth, top), [])
    assert sample.size == 0 and sample.precision().precision is None and sample.threshold_for(0.5) is None
    assert corrected_counts(sample, np.zeros(1000, int)) == {}
    whole = ReviewedSample(scores, answers(truth, np.arange(1000)), [])
    assert whole.precision()[-3:] == pytest.approx([truth.mean()] * 3)
    assert corrected_counts(whole, np.zeros(1000, int)) == {0: (truth.sum(),) * 3}


def test_an_unfinished_sample_ends_where_the_answers_do():
    scores, truth = table()
    drawn = draw_sample(scores, 100)
    short = ReviewedSample(scores, answers(truth, drawn[:40]), drawn[:40]).precision()
    unfinished = ReviewedSample(scores, answers(truth, [*drawn[:40], drawn[90]]), drawn).precision()
    assert unfinished == short and short.sampled == 40


def test_unsure_and_skipped_rows_widen_the_interval_both_ways():
    scores, truth = table()
    drawn = draw_sample(scores, 100)
    verdicts = answers(truth, drawn)
    sure = ReviewedSample(scores, verdicts, drawn).precision()
    for place, row in enumerate(drawn[10:90:5]):
        verdicts[row] = "unsure" if place % 2 else None
    doubtful = ReviewedSample(scores, verdicts, drawn).precision()
    assert doubtful.unsure == 16 and doubtful.low < sure.low - 0.02 and doubtful.high > sure.high + 0.02


def test_a_label_with_no_sample_is_unknown():
    scores, _ = table()
    labels = np.array(["wren", "owl"] * 500)
    drawn = [row for row in draw_sample(scores, 200, labels) if labels[row] == "wren"]
    sample = ReviewedSample(scores, answers(np.ones(1000, bool), drawn), drawn, labels)
    assert sample.precision(label="wren").low > 0.9 and sample.precision(label="owl")[-3:] == (None, 0, 1)
    assert sample.precision().low < 0.5


def test_the_threshold_gives_the_precision_that_was_asked_for():
    scores, truth = table()
    drawn = draw_sample(scores, 100)
    chosen = ReviewedSample(scores, answers(truth, drawn), drawn).threshold_for(0.7)
    assert chosen.low >= 0.7 and truth[scores >= chosen.threshold].mean() >= 0.7 and chosen.rows > 300


def test_corrected_counts_find_the_site_whose_detections_are_all_wrong():
    scores, truth = table()
    sites = np.arange(1000) % 4
    truth &= sites > 0
    drawn = draw_sample(scores, 100)
    counts = corrected_counts(ReviewedSample(scores, answers(truth, drawn), drawn), sites)
    assert counts[0].estimate < 25 and counts[0].high < min(counts[site].low for site in (1, 2, 3))
    assert all(counts[site].low <= truth[sites == site].sum() <= counts[site].high for site in (1, 2, 3))
