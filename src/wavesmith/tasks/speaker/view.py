"""A speaker run in its report."""

from collections import defaultdict
from typing import Any

from wavesmith.reports.charts import Axis, chart, steps
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result

_FEW_SPEAKERS = 20


def result(figures: dict[str, Any]) -> Result:
    count = figures["speakers"]
    doubt = ("Too few test speakers", f"With {count}, other speakers could give a very different figure.")
    basis = f"{figures['trials']:,} trials of {count:,} speakers"
    return Result("EER", figures["eer"], figures["eer_interval"], True, basis, doubt if count < _FEW_SPEAKERS else None)


def panels(history: History, audio: bool) -> list[Panel]:
    if not (details := history.details) or not history.best:
        return []
    eer, scores, speakers = history.best["eer"], details["scores"], defaultdict(list)
    for speaker, vector in zip(details["points"]["labels"], details["points"]["vectors"], strict=True):
        speakers[speaker].append(vector[:2])
    rates = (Axis(name, "probit", percent=True) for name in ("false accepts", "misses"))
    shapes = {name: steps(scores["edges"], scores[name]) for name in ("same speaker", "different speakers")}
    blank = Axis("", ticks=False)
    return [
        Panel(
            "DET curve",
            chart(*rates, lines={"DET": details["det"]}, dots={"EER": [(eer, eer)]}),
            "On validation trials. Lower left is better.",
        ),
        Panel(
            "Scores",
            chart(Axis("cosine"), Axis("share of trials", percent=True), areas=shapes),
            "Errors lie where the two overlap.",
        ),
        Panel(
            "Embedding map",
            chart(blank, blank, dots=speakers, width=1040),
            "Clips of some validation speakers, on their two principal components.",
            True,
        ),
    ]
