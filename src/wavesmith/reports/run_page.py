"""report.html of one run."""

from collections.abc import Sequence
from datetime import timedelta
from statistics import fmean

from wavesmith.engine.run_folder import RunFolder
from wavesmith.files import read_json
from wavesmith.metrics.caveats import caveat, is_leaked
from wavesmith.reports.charts import Axis, bars, chart
from wavesmith.reports.history import History, Record
from wavesmith.reports.page import Panel, Result, folded, opening, page, table
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.robustness import robustness_panels
from wavesmith.reports.teaching import teaching_rows
from wavesmith.reports.verdicts import gain_over_start, verdicts
from wavesmith.settings import flatten

_MOST_POINTS = 250
LEAKED = "Leaked: the model has met some of this data"
STEPS = Axis("step")


def run_page(history: History, presenter: Presenter, audio: bool) -> str:
    judged = history.headline
    result = presenter.headline(judged.figures) if judged else None
    said = [*result.remarks, *([result.doubt] if result.doubt else [])] if result else []
    notes = [history.best or {}, judged.figures if judged else {}]
    said += [("Left out", sentence) for sentence in dict.fromkeys(s for n in notes for s in n.get("left_out", []))]
    said += verdicts(history, presenter)
    if history.start and history.best:
        start, best = map(presenter.headline, (history.start, history.best))
        said.append(gain_over_start(start, best, history.best["step"]))
    where = f"{judged.where}: {result.basis}" if judged and result else ""
    top = opening(result, where, said, notes[-1].get("warnings", []), caveat(notes[-1]))
    identity = history.identity
    last = history.last
    summary = history.identity["summary"]
    units = list(dict.fromkeys(unit for amounts in summary.values() for unit in amounts))
    data = table(["", *units], ([role, *map(amounts.get, units)] for role, amounts in summary.items()))
    times = history.seconds_by_phase
    settings = flatten(history.settings)
    shares = {name: seconds / (sum(times.values()) or 1) for name, seconds in times.items()}
    sections = {
        "The model": [
            *(presenter.panels(history, audio) if history.best else []),
            *_teaching(history, presenter),
            *_evaluations(history, presenter),
            *robustness_panels(history, presenter),
        ],
        "Learning": _curves(history, presenter),
        "The run": [
            Panel("Where the time went", bars(shares, {n: f"{shares[n]:.1%} · {s:,.1f} s" for n, s in times.items()})),
            Panel("Data", data, f"{last['epoch']:,.1f} passes over the training data."),
            Panel("Settings", folded(f"All {len(settings)} settings", table((), _as_text(settings))), wide=True),
        ],
    }
    facts = [history.task, f"{identity['parameters']:,} parameters", f"{last['step']:,} steps"]
    if not history.has_steps:
        facts.pop()
        sections["Learning"] = []
        sections["The run"][:2] = [Panel("Data", data)]
    facts += [f"{timedelta(seconds=round(last['seconds']))} on {identity['device']}"]
    return page(history.folder.resolve().name, " · ".join(facts), top, sections)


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
    panels = [Panel("Loss", losses, "On training and validation data. The first is augmented, so can be higher.")]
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


def _teaching(history: History, presenter: Presenter) -> list[Panel]:
    path = RunFolder(history.folder).teaching
    compared = read_json(path) if path.is_file() else {}
    if "student" not in compared:
        return []
    header, *rows = teaching_rows(compared, presenter)
    caption = "Both are measured on the same validation data. The teacher's own run is in teacher/."
    return [Panel("Teacher and student", table(header, rows), caption, wide=True)]


def _evaluations(history: History, presenter: Presenter) -> list[Panel]:
    rows = []
    for evaluation in history.evaluations:
        result = presenter.headline(evaluation["figures"])
        options = ", ".join(f"{name} {value}" for name, value in evaluation["options"].items())
        basis = result.basis + (f". {LEAKED}" if is_leaked(evaluation["figures"]) else "")
        rows.append(
            [evaluation["data"], options, f"{result.name} {result.show(result.value)}", result.range_text, basis]
        )
    return (
        [Panel("Evaluations", table(["data", "options", "result", "95% interval", "on"], rows), wide=True)]
        if rows
        else []
    )


def _as_text(settings: Record) -> list[tuple[str, str]]:
    return [(key, str(value).lower() if isinstance(value, bool) else str(value)) for key, value in settings.items()]
