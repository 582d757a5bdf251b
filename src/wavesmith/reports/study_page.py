"""report.html of a study: its history, and which settings mattered."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from wavesmith.engine.recipe import Monitor
from wavesmith.reports.charts import Axis, bars, chart
from wavesmith.reports.history import Record
from wavesmith.reports.page import Panel, Result, opening, page, table

_FEWEST_TRIALS = 5


def study_page(
    name: str, monitor: Monitor, ranges: Mapping[str, Any], trials: list[Record], best: Record | None
) -> str:
    by_ending = {e: [t for t in trials if t["ending"] == e] for e in ("complete", "pruned", "diverged", "running")}
    scored = {ending: group for ending in ("complete", "pruned") if (group := by_ending[ending])}
    values = [trial["value"] for group in scored.values() for trial in group]
    complete = by_ending["complete"]
    up = Axis(monitor.name, "log" if values and min(values) > 0 and max(values) > 5 * min(values) else "linear")
    leads = accumulate((trial["value"] for trial in complete), max if monitor.higher_is_better else min)
    lead = [(trial["trial"], value) for trial, value in zip(complete, leads, strict=True)]
    dots = {ending: [(trial["trial"], trial["value"]) for trial in group] for ending, group in scored.items()}
    panels = [
        Panel("History", chart(Axis("trial"), up, lines={"complete": lead}, dots=dots), "The line is the best so far.")
    ]
    if shares := _importances(ranges, trials, monitor.higher_is_better):
        caption = "Each setting's share in a random forest that predicts a trial's rank. With few trials it is rough."
        panels.append(Panel("Which settings mattered", bars(shares), caption))
    each = []
    for key, searched in ranges.items():
        if searched.kind != "choice":
            points = {
                e: [(t["settings"][key], t["value"]) for t in ts if _is_placeable(t["settings"][key], searched.kind)]
                for e, ts in scored.items()
            }
            each.append(Panel(key, chart(Axis(key, searched.kind), up, dots=points)))
    rows = ([t["trial"], t["ending"], t["value"], *t["settings"].values(), t["parameters"]] for t in trials)
    listing = table(["trial", "ending", monitor.name, *ranges, "parameters"], rows)

    said = [("No trial is complete", "Narrow the ranges, or run more trials.")]
    if best:
        start = (
            f", where the starting settings gave {trials[0]['value']:.4g}"
            if trials[0]["ending"] == "complete" and best["trial"]
            else ""
        )
        said = [
            (
                f"Trial {best['trial']} is the best",
                f"It has {', '.join(f'{k} = {v}' for k, v in best['settings'].items())}{start}.",
            )
        ]
        said.append(("Test it on new data", "The best of many trials is partly luck, so this figure flatters it."))
    top = opening(Result(monitor.name, best["value"], is_share=False) if best else None, "On validation data", said)
    counts = " · ".join(f"{len(group)} {ending}" for ending, group in by_ending.items() if group)
    return page(
        name,
        f"study · {counts}",
        top,
        {"The search": panels, "Each setting": each, "Trials": [Panel("All trials", listing, wide=True)]},
    )


def _is_placeable(value: object, scale: str) -> bool:
    return isinstance(value, int | float) and (value > 0 or scale != "log")


def _importances(ranges: Mapping[str, Any], trials: list[Record], higher_is_better: bool) -> dict[str, float]:
    """Ranks let pruned and diverged trials count, and keep one wild value from ruling the rest."""
    from scipy.stats import rankdata
    from sklearn.ensemble import RandomForestRegressor

    def number(key: str, value: Any) -> float:
        if ranges[key].kind == "choice":
            return ranges[key].extremes.index(value) if value in ranges[key].extremes else -1
        return value if isinstance(value, int | float) else -1

    ended = [trial for trial in trials if trial["ending"] != "running"]
    if len(ended) < _FEWEST_TRIALS:
        return {}
    errors = [math.inf if t["value"] is None else -t["value"] if higher_is_better else t["value"] for t in ended]
    rows = np.array([[number(key, trial["settings"][key]) for key in ranges] for trial in ended])
    shares = RandomForestRegressor(random_state=0).fit(rows, rankdata(errors)).feature_importances_
    return dict(sorted(zip(ranges, shares.tolist(), strict=True), key=lambda pair: -pair[1]))
