"""Several runs of one task, side by side."""

from collections.abc import Sequence
from datetime import timedelta

from markupsafe import Markup

from wavesmith.reports.charts import Axis, chart
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, page, table
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.run_page import curve
from wavesmith.reports.verdicts import verdicts
from wavesmith.settings import flatten

_SECONDS = Axis("seconds of training")


def comparison_page(histories: Sequence[History], presenter: Presenter) -> str:
    runs = {str(history.folder): history for history in histories}
    rows = []
    for name, run in runs.items():
        sources = [("validation", run.best)] if run.best else []
        sources += [(" ".join([e["data"], *e["options"].values()]), e["figures"]) for e in run.evaluations]
        for where, metrics in sources:
            result = presenter.headline(metrics)
            rows.append([where, name, f"{result.name} {result.show(result.value)}", result.range_text, result.basis])
    caution = "Where two intervals overlap widely, the difference may be chance."
    if len({run.identity["inputs"].get("validation data") for run in histories}) > 1:
        caution = "These runs were validated on different data, so their validation figures cannot be compared."
    results = table(["data", "run", "result", "95% interval", "on"], sorted(rows, key=lambda row: row[0]))
    facts = (
        [
            name,
            run.identity["parameters"],
            run.last["step"],
            timedelta(seconds=round(run.last["seconds"])),
            ", ".join(verdict for verdict, _ in verdicts(run)),
        ]
        for name, run in runs.items()
    )
    monitor = histories[0].identity["monitor"]["name"]
    checked = {name: curve(run.validations, monitor, "seconds") for name, run in runs.items()}
    losses = {name: curve(run.training, "loss", "seconds") for name, run in runs.items()}
    settings = [flatten(run.settings) for run in runs.values()]
    values = {key: [str(run_values.get(key, "")) for run_values in settings] for each in settings for key in each}
    differing = [[key, *run_values] for key, run_values in values.items() if len(set(run_values)) > 1]
    sections = {
        "Results": [
            Panel("Figures", results, caution, wide=True),
            Panel("Runs", table(["run", "parameters", "steps", "time", "verdict"], facts), wide=True),
        ],
        "Learning": [
            Panel("Training loss", chart(_SECONDS, Axis("loss"), lines=losses)),
            Panel("On validation data", chart(_SECONDS, Axis(monitor), lines=checked, dots=checked)),
        ],
        "Settings": [Panel("Where they differ", table(["", *runs], differing), "" if differing else "Nowhere.", True)],
    }
    return page(f"{len(runs)} runs compared", histories[0].task, Markup(), sections)
