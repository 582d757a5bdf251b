"""Several runs of one task, side by side."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from markupsafe import Markup

from wavesmith.reports.charts import Axis, chart
from wavesmith.reports.history import History, Judged
from wavesmith.reports.page import Panel, page, table
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.run_page import LEAKED, curve
from wavesmith.reports.verdicts import verdicts
from wavesmith.settings import flatten

_SECONDS = Axis("seconds of training")
_HEADER = ["run", "data", "result", "95% interval", "on"]


def comparison_page(histories: Sequence[History], presenter: Presenter) -> str:
    runs = {str(history.folder): history for history in histories}
    alike: dict[str, dict[str, Judged]] = defaultdict(dict)
    for name, run in runs.items():
        for judged in run.results:
            alike[judged.data][name] = judged
    shared = [results for results in reversed(alike.values()) if len(results) > 1]
    figures = [_compared(results, presenter) for results in shared]
    if alone := [_row(n, judged, presenter) for r in alike.values() if len(r) == 1 for n, judged in r.items()]:
        caution = "No other run was judged in the same way on the same data, so these cannot be compared."
        if len({run.identity["inputs"].get("validation data") for run in histories}) > 1:
            caution += " The runs were validated on different data."
        figures.append(Panel("Other figures", table(_HEADER, alone), caution, wide=True))
    facts = (
        [
            name,
            run.identity["parameters"],
            run.last["step"],
            timedelta(seconds=round(run.last["seconds"])),
            ", ".join(verdict for verdict, _ in verdicts(run, presenter)),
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
            *figures,
            Panel("Runs", table(["run", "parameters", "steps", "time", "verdict"], facts), wide=True),
        ],
        "Learning": [
            Panel("Training loss", chart(_SECONDS, Axis("loss"), lines=losses)),
            Panel("On validation data", chart(_SECONDS, Axis(monitor), lines=checked, dots=checked)),
        ],
        "Settings": [Panel("Where they differ", table(["", *runs], differing), "" if differing else "Nowhere.", True)],
    }
    return page(f"{len(runs)} runs compared", histories[0].task, Markup(), sections)


def _compared(results: dict[str, Judged], presenter: Presenter) -> Panel:
    """Each run against the first, on data that they share."""
    rows = [_row(name, judged, presenter) for name, judged in results.items()]
    first, *others = results.values()
    if any(judged.is_leaked for judged in results.values()):
        return Panel(first.where, table(_HEADER, rows), "A leaked figure cannot be compared with another.", True)
    if not presenter.paired_gain or not all("outcomes" in judged.details for judged in results.values()):
        caution = "Where two intervals overlap widely, the difference may be chance."
        return Panel(first.where, table(_HEADER, rows), caution, True)
    rows[0] += ["", ""]
    for row, judged in zip(rows[1:], others, strict=True):
        gain = presenter.headline(judged.figures).value - presenter.headline(first.figures).value
        low, high = presenter.paired_gain(first.figures, first.details["outcomes"], judged.details["outcomes"])
        verdict = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
        row += [f"{100 * gain:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})", verdict]
    caption = "The interval of a difference is paired: both runs are judged on the same groups."
    return Panel(first.where, table([*_HEADER, "against the first", ""], rows), caption, True)


def _row(name: str, judged: Judged, presenter: Presenter) -> list[str]:
    result = presenter.headline(judged.figures)
    basis = result.basis + (f". {LEAKED}" if judged.is_leaked else "")
    return [name, judged.where, f"{result.name} {result.show(result.value)}", result.range_text, basis]
