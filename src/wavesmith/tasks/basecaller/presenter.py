"""A basecaller's run in its report, and on a terminal."""

from typing import Any

import numpy as np

from wavesmith.reports.charts import Axis, chart, steps
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result
from wavesmith.reports.presenter import Presenter
from wavesmith.text import aligned, share_with_interval


def headline(metrics: dict[str, Any]) -> Result:
    if "chunks" in metrics:
        interval = metrics["median_accuracy_interval"]
        return Result("Median accuracy", metrics["median_accuracy"], interval, True, f"{metrics['chunks']:,} chunks")
    interval = metrics["median_identity_interval"]
    return Result("Median identity", metrics["median_identity"], interval, True, f"{metrics['reads']:,} reads")


def panels(history: History, audio: bool) -> list[Panel]:
    details = history.details
    if not details:
        return []
    counts, edges = np.histogram(details["accuracies"], 30)
    spread = chart(
        Axis("identity to the label", percent=True),
        Axis("share of chunks", percent=True),
        areas={"": steps(edges.tolist(), counts.tolist())},
    )
    bands = details["qualities"]
    example = details["example"]
    ideal = [(promised, promised) for promised, _ in bands]
    qualities = chart(
        Axis("promised quality (Phred)"),
        Axis("observed"),
        lines={"observed": bands, "ideal": ideal},
        dots={"observed": bands},
    )
    top = max(example["signal"]) + 0.5
    letters = [(start, top, base) for start, base in zip(example["starts"], example["bases"], strict=True)]
    signal = chart(
        Axis("sample"), Axis("scaled current"), lines={"": enumerate(example["signal"])}, labels=letters, width=1040
    )
    return [
        Panel("Identity", spread, "Of validation chunks."),
        Panel(
            "Quality calibration",
            qualities,
            "Of validation chunks, to which the qualities were fitted. An evaluation checks them on new reads.",
        ),
        Panel(
            "A stretch of signal",
            signal,
            "Of a validation chunk. Each called base stands where the model puts it out.",
            True,
        ),
    ]


def text(metrics: dict[str, Any]) -> str:
    if "chunks" in metrics:
        accuracy = f"median {metrics['median_accuracy']:.2%}, mean {metrics['mean_accuracy']:.2%}"
        watched = {"Watched set": f"mean {metrics['watched_accuracy']:.2%}"} if "watched_accuracy" in metrics else {}
        return aligned({"Accuracy": accuracy, "Chunks": f"{metrics['chunks']:,}", **watched})
    promised = metrics["identity_by_quality"]
    reads = f"{metrics['aligned']:.1%} of {metrics['reads']:,} reads"
    kinds = ("substitutions", "insertions", "deletions")
    errors = ", ".join(f"{kind} {metrics[kind]:.2%}" for kind in kinds) if metrics["aligned"] else "n/a"
    return aligned(
        {
            "Median identity": share_with_interval(metrics["median_identity"], metrics["median_identity_interval"]),
            "Mean identity": f"{metrics['mean_identity']:.2%}  (an unaligned read counts as 0)",
            "Aligned": f"{reads}, {metrics['aligned_bases']:.1%} of bases",
            "Errors": errors,
            "Qualities": "no read aligned" if promised is None else f"promise a median of {promised:.2%}",
        }
    )


PRESENTER = Presenter(headline=headline, text=text, panels=panels)
