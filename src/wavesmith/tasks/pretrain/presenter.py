"""A pretraining run in its report, and on a terminal."""

from typing import Any

from markupsafe import Markup

from wavesmith.reports.charts import COLOURS, Axis, bars, chart
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.run_page import STEPS, curve
from wavesmith.text import aligned, share_with_interval


def headline(metrics: dict[str, Any]) -> Result:
    if "controls" not in metrics:
        doubt = ("Not probed", "A falling loss does not show that the features are useful. Evaluate on labelled data.")
        return Result("Loss", metrics["loss"], None, False, f"{metrics['chunks']:,} chunks", doubt)
    control = max(metrics["controls"].values(), key=lambda control: control["accuracy"])["accuracy"]
    doubt = ("No clear gain", f"A control with no training reaches {control:.1%} on the same probe.")
    low, high = metrics["accuracy_interval"]
    return Result(
        "Probe accuracy",
        metrics["accuracy"],
        (low, high),
        True,
        f"{metrics['recordings']:,} clips",
        doubt if low <= control else None,
    )


def panels(history: History, audio: bool) -> list[Panel]:
    names = [name for name in history.validations[0] if name.startswith("loss_")]
    found = []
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
    probes = _probes(history.evaluations[-1]["figures"])
    notes = {
        name: "{:.1%} ({:.1%} to {:.1%})".format(p["accuracy"], *p["accuracy_interval"]) for name, p in probes.items()
    }
    caption = f"Evaluated on {history.evaluations[-1]['data']}. " + (
        "A logistic regression on each clip's mean and deviation. The gain over the untrained encoder is what counts."
    )
    return [
        *found,
        Panel("Linear probe and its controls", bars({n: p["accuracy"] for n, p in probes.items()}, notes), caption),
    ]


def text(metrics: dict[str, Any]) -> str:
    if "controls" not in metrics:
        names = [name.removeprefix("loss_") for name in metrics if name.startswith("loss_")]
        return aligned({"Loss": f"{metrics['loss']:.4f}"} | {f"  {name}": _outcome(metrics, name) for name in names})
    rows = {
        name: share_with_interval(probe["accuracy"], probe["accuracy_interval"])
        for name, probe in _probes(metrics).items()
    }
    method = "cross-validated on" if metrics["cross_validated"] else "on"
    return f"Accuracy of a linear probe, {method} {metrics['recordings']:,} recordings:\n{aligned(rows)}"


def _outcome(metrics: dict[str, Any], worker: str) -> str:
    loss = f"{metrics[f'loss_{worker}']:.4f}"
    accuracy = metrics.get(f"accuracy_{worker}")
    return loss if accuracy is None else f"{loss}  ({accuracy:.1%} right, where chance is 50%)"


def _probes(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    names = {"untrained": "Untrained", "log_mel": "Log-mel"}
    return {"This model": metrics} | {names[key]: control for key, control in metrics["controls"].items()}


PRESENTER = Presenter(headline=headline, text=text, panels=panels)
