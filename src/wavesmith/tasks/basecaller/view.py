"""A basecaller's run in its report."""

from typing import Any

import numpy as np

from wavesmith.reports.charts import Axis, chart, steps
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result


def result(figures: dict[str, Any]) -> Result:
    if "chunks" in figures:
        interval = figures["median_accuracy_interval"]
        return Result("Median accuracy", figures["median_accuracy"], interval, True, f"{figures['chunks']:,} chunks")
    interval = figures["median_identity_interval"]
    return Result("Median identity", figures["median_identity"], interval, True, f"{figures['reads']:,} reads")


def panels(history: History, audio: bool) -> list[Panel]:
    if not (details := history.details):
        return []
    counts, edges = np.histogram(details["accuracies"], 30)
    spread = chart(
        Axis("identity to the label", percent=True),
        Axis("share of chunks", percent=True),
        areas={"": steps(edges.tolist(), counts.tolist())},
    )
    bands, example = details["qualities"], details["example"]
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
            "The qualities were fitted to these bases. An evaluation checks them on new reads.",
        ),
        Panel("A stretch of signal", signal, "Each called base stands where the model puts it out.", True),
    ]
