"""A pretraining run in its report."""

from typing import Any

from markupsafe import Markup

from wavesmith.reports.charts import COLOURS, Axis, bars, chart
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result
from wavesmith.reports.run_page import STEPS, curve


def result(figures: dict[str, Any]) -> Result:
    if "controls" not in figures:
        doubt = ("Not probed", "A falling loss does not show that the features are useful. Evaluate on labelled data.")
        return Result("Loss", figures["loss"], None, False, f"{figures['chunks']:,} chunks", doubt)
    control = max(figures["controls"].values(), key=lambda control: control["accuracy"])["accuracy"]
    doubt = ("No clear gain", f"A control with no training reaches {control:.1%} on the same probe.")
    low, high = figures["accuracy_interval"]
    return Result(
        "Probe accuracy",
        figures["accuracy"],
        (low, high),
        True,
        f"{figures['recordings']:,} clips",
        doubt if low <= control else None,
    )


def panels(history: History, audio: bool) -> list[Panel]:
    names, found = [name for name in history.validations[0] if name.startswith("loss_")], []
    size = len(names) if len(names) <= COLOURS else (len(names) + 1) // 2
    for start in range(0, len(names), size):
        losses = {name.removeprefix("loss_"): curve(history.validations, name) for name in names[start : start + size]}
        found.append(
            Panel("Each worker's validation loss", chart(STEPS, Axis("loss", "log"), lines=losses, dots=losses))
        )
    if not history.evaluations:
        return [
            *found,
            Panel("Linear probe", Markup("<p>Run <code>wavesmith evaluate RUN LABELLED_DATA</code> to add it.</p>")),
        ]
    own = history.evaluations[-1]["figures"]
    probes = {"This model": own, "Untrained": own["controls"]["untrained"], "Log-mel": own["controls"]["log_mel"]}
    notes = {
        name: "{:.1%} ({:.1%} to {:.1%})".format(p["accuracy"], *p["accuracy_interval"]) for name, p in probes.items()
    }
    caption = (
        "A logistic regression on each clip's mean and deviation. The gain over the untrained encoder is what counts."
    )
    return [
        *found,
        Panel("Linear probe and its controls", bars({n: p["accuracy"] for n, p in probes.items()}, notes), caption),
    ]
