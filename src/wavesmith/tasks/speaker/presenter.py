"""A speaker run in its report, and on a terminal."""

from collections import defaultdict
from typing import Any

from wavesmith.reports.charts import Axis, chart, steps
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result
from wavesmith.reports.presenter import Presenter
from wavesmith.text import aligned, share_with_interval

_FEW_SPEAKERS = 20


def headline(metrics: dict[str, Any]) -> Result:
    count = metrics["speakers"]
    doubt = ("Too few test speakers", f"With {count}, other speakers could give a very different figure.")
    basis = f"{metrics['trials']:,} trials of {count:,} speakers"
    is_few = count < _FEW_SPEAKERS
    return Result("EER", metrics["eer"], metrics["eer_interval"], True, basis, doubt if is_few else None, is_error=True)


def panels(history: History, audio: bool) -> list[Panel]:
    judged = history.headline
    if judged and not judged.details:  # an evaluation of format 1 kept none
        judged = history.results[0]
    if not (judged and judged.details):
        return []
    details = judged.details
    eer = judged.figures["eer"]
    scores = details["scores"]
    speakers = defaultdict(list)
    for speaker, vector in zip(details["points"]["labels"], details["points"]["vectors"], strict=True):
        speakers[speaker].append(vector[:2])
    rates = (Axis(name, "probit", percent=True) for name in ("false accepts", "misses"))
    shapes = {name: steps(scores["edges"], scores[name]) for name in ("same speaker", "different speakers")}
    blank = Axis("", ticks=False)
    return [
        Panel(
            "DET curve",
            chart(*rates, lines={"DET": details["det"]}, dots={"EER": [(eer, eer)]}),
            f"{judged.where}. Lower left is better.",
        ),
        Panel(
            "Scores",
            chart(Axis("cosine"), Axis("share of trials", percent=True), areas=shapes),
            f"{judged.where}. Errors lie where the two overlap.",
        ),
        Panel(
            "Embedding map",
            chart(blank, blank, dots=speakers, width=1040),
            f"{judged.where}. Clips of some speakers, on their two principal components.",
            True,
        ),
    ]


def text(metrics: dict[str, Any]) -> str:
    low, high = metrics["min_dcf_interval"]
    return aligned(
        {
            "EER": share_with_interval(metrics["eer"], metrics["eer_interval"]),
            "minDCF": f"{metrics['min_dcf']:.3f}  (95% interval {low:.3f} to {high:.3f})",
            "": "The equal error rate, and the minimum detection cost. Lower is better.",
            "Trials": f"{metrics['trials']:,}, of which {metrics['target_trials']:,} target",
            "Speakers": f"{metrics['speakers']:,}",
        }
    )


PRESENTER = Presenter(headline=headline, text=text, panels=panels)
