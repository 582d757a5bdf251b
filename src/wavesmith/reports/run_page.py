"""report.html of one run."""

from collections.abc import Sequence
from datetime import timedelta
from statistics import fmean

from wavesmith.reports.charts import Axis, bars, chart
from wavesmith.reports.history import History, Record
from wavesmith.reports.page import Panel, Result, folded, opening, page, table
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.robustness import robustness_panels
from wavesmith.reports.verdicts import gain_over_start, verdicts
from wavesmith.settings import flatten

_MOST_POINTS = 250
STEPS = Axis("step")


def run_page(history: History, presenter: Presenter, audio: bool) -> str:
    metrics, where = judged_by(history)
    result = presenter.headline(metrics) if metrics else None
    said = verdicts(history) + ([result.doubt] if result and result.doubt else [])
    if history.start and history.best:
        start, best = map(presenter.headline, (history.start, history.best))
        said.insert(0, gain_over_start(start, best, history.best["step"]))
    top = opening(result, f"{where}: {result.basis}" if result else "", said, (metrics or {}).get("warnings", []))
    identity = history.identity
    last = history.last
    summary = history.identity["summary"]
    units = list(dict.fromkeys(unit for amounts in summary.values() for unit in amounts))
    data = table(["", *units], ([role, *map(amounts.get, units)] for role, amounts in summary.items()))
    times = history.seconds_by_phase
    settings = flatten(history.settings)
    shares = {name: seconds / (sum(times.values()) or 1) for name, seconds in times.items()}
    sections = {
        "Learning": _curves(history, presenter),
        "The model": [
            *(presenter.panels(history, audio) if history.best else []),
            *_evaluations(history, presenter),
            *robustness_panels(history, presenter),
        ],
        "The run": [
            Panel("Where the time went", bars(shares, {n: f"{shares[n]:.1%} · {s:,.1f} s" for n, s in times.items()})),
            Panel("Data", data, f"{last['epoch']:,.1f} passes over the training data."),
            Panel("Settings", folded(f"All {len(settings)} settings", table((), _as_text(settings))), wide=True),
        ],
    }
    facts = [history.task, f"{identity['parameters']:,} parameters", f"{last['step']:,} steps"]
    if history.is_selection:
        facts.pop()
        sections["Learning"] = []
        sections["The run"][:2] = [Panel("Data", data)]
    facts += [f"{timedelta(seconds=round(last['seconds']))} on {identity['device']}"]
    return page(history.folder.resolve().name, " · ".join(facts), top, sections)


def judged_by(history: History) -> tuple[Record | None, str]:
    """The most trustworthy figures that there are, and where they come from."""
    if history.evaluations:
        return history.evaluations[-1]["figures"], f"Evaluated on {history.evaluations[-1]['data']}"
    if history.cross_validation:
        return history.cross_validation, "Cross-validated"
    if history.is_selection:
        return history.best, "On held-out clips, which took no part in the choice"
    return history.best, "On validation data, which also chose the model"


def curve(records: Sequence[Record], name: str, against: str = "step") -> list[tuple[float, float]]:
    """At most a few hundred points, each the mean of a stretch of records."""
    points = [(record[against], record[name]) for record in records if record.get(name) is not None]
    size = len(points) // _MOST_POINTS + 1
    stretches = (points[start : start + size] for start in range(0, len(points), size))
    return [(stretch[-1][0], fmean(value for _, value in stretch)) for stretch in stretches]


def _curves(history: History, presenter: Presenter) -> list[Panel]:
    checked = (
        {"validation": curve(history.validations, "loss")} if any("loss" in r for r in history.validations) else {}
    )
    losses = chart(STEPS, Axis("loss"), lines={"training": curve(history.training, "loss"), **checked}, dots=checked)
    panels = [Panel("Loss", losses, "Training batches are augmented, so their loss can be the higher one.")]
    results: list[tuple[int, Result]] = [(record["step"], presenter.headline(record)) for record in history.validations]
    if results and results[0][1].is_share:
        name = results[0][1].name
        points = [(step, result.value) for step, result in results]
        kept = [point for point in points if history.best and point[0] == history.best["step"]]
        picture = chart(STEPS, Axis(name, percent=True), lines={name: points}, dots={name: points, "model kept": kept})
        panels.append(
            Panel("On validation data", picture, f"The model is chosen by {history.identity['monitor']['name']}.")
        )
    else:
        panels.append(Panel("Learning rate", chart(STEPS, Axis(""), lines={"rate": curve(history.training, "rate")})))
    return panels


def _evaluations(history: History, presenter: Presenter) -> list[Panel]:
    rows = []
    for evaluation in history.evaluations:
        result = presenter.headline(evaluation["figures"])
        options = ", ".join(f"{name} {value}" for name, value in evaluation["options"].items())
        rows.append(
            [evaluation["data"], options, f"{result.name} {result.show(result.value)}", result.range_text, result.basis]
        )
    return (
        [Panel("Evaluations", table(["data", "options", "result", "95% interval", "on"], rows), wide=True)]
        if rows
        else []
    )


def _as_text(settings: Record) -> list[tuple[str, str]]:
    return [(key, str(value).lower() if isinstance(value, bool) else str(value)) for key, value in settings.items()]
