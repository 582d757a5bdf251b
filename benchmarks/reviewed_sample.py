"""Simulated reviews: how often the 95% intervals of precision and of corrected counts hold the truth.

python benchmarks/reviewed_sample.py [--reviews 200] [--rows 100] [--seed 0]
"""

import argparse
import json

import numpy as np
from scipy.special import expit

from wavesmith.metrics.corrected_counts import corrected_counts
from wavesmith.metrics.reviewed_sample import ReviewedSample, draw_sample

GROUPS = 12
ASKED = 0.8
# The table's rows, the log-odds that a row is right from its score and its group, and the share of unsure answers.
TABLES = {
    "even": (2000, lambda score, group: 2 * score, 0),
    "rare": (20000, lambda score, group: 3 * score - 5, 0),
    "nearly all right": (2000, lambda score, group: score + 4, 0),
    "scores say nothing": (2000, lambda score, group: 0 * score, 0),
    "a step": (2000, lambda score, group: 5 * np.sign(score - 0.5), 0),
    "short": (150, lambda score, group: 2 * score, 0),
    "two bad sites": (2000, lambda score, group: 2 * score + 1 - 6 * (group < 2), 0),
    "unsure of wrong rows": (2000, lambda score, group: 2 * score, 0.2),
}


def review(table: str, size: int, seed: list[int]) -> dict[str, float]:
    rows, odds, doubt = TABLES[table]
    random = np.random.default_rng(seed)
    scores = random.normal(size=rows).round(3)
    groups = random.integers(GROUPS, size=rows)
    truth = random.random(rows) < expit(odds(scores, groups))
    answers = np.where(truth, "yes", np.where(random.random(rows) < doubt, "unsure", "no"))
    drawn = draw_sample(scores, size)
    verdicts = np.full(rows, "", object)
    verdicts[drawn] = answers[drawn]
    sample = ReviewedSample(scores, verdicts.tolist(), drawn)
    figures = {}
    for name, share in {"all": 0, "top half": 0.5, "top tenth": 0.9}.items():
        found = sample.precision(np.quantile(scores, share))
        figures[name] = found.low - 1e-9 <= truth[scores >= found.threshold].mean() <= found.high + 1e-9
    figures["width"] = sample.precision().high - sample.precision().low
    chosen = sample.threshold_for(ASKED)
    figures["threshold given"] = chosen is not None
    figures["threshold falls short"] = chosen is not None and truth[scores >= chosen.threshold].mean() < ASKED
    counts = corrected_counts(sample, groups)
    figures["counts"] = np.mean([c.low <= truth[groups == group].sum() <= c.high for group, c in counts.items()])
    figures["counts' width"] = np.mean([(c.high - c.low) / (groups == group).sum() for group, c in counts.items()])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, default=200)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for table in TABLES:
        reviews = [review(table, options.rows, [options.seed, number]) for number in range(options.reviews)]
        means = {name: round(float(np.mean([own[name] for own in reviews])), 3) for name in reviews[0]}
        print(json.dumps({"table": table, **means}), flush=True)


if __name__ == "__main__":
    main()
