"""Joining a run's files and its task's own panels into report.html."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from wavesmith.console import warn
from wavesmith.errors import WavesmithError
from wavesmith.files import write_bytes, write_json
from wavesmith.inference.saved_model import SavedModel
from wavesmith.reports.comparison_page import comparison_page
from wavesmith.reports.history import EVALUATIONS, History, read_evaluations, read_history
from wavesmith.reports.run_page import run_page
from wavesmith.tasks import TASK_NAMES

REPORT = "report.html"


def write_report(runs: Sequence[Path], out: Path | None, audio: bool = True) -> Path:
    histories = [read_history(run) for run in runs]
    if len({history.task for history in histories}) > 1:
        raise WavesmithError(f"Runs of different tasks cannot be compared: {', '.join(h.task for h in histories)}.")
    first, view = histories[0], _view(histories[0])
    if len(histories) > 1:
        page, out = comparison_page(histories, view), out or Path("comparison.html")
    else:
        page, out = run_page(first, view, audio and first.settings["report"]["audio"]), out or first.folder / REPORT
    write_bytes(out, page.encode(errors="replace"))
    return out


def refresh_report(run: Path) -> None:
    """A page that cannot be written must not hide how the run or the evaluation ended."""
    try:
        write_report([run], None)
    except WavesmithError as error:
        warn(f"The report was not written: {error}")


def keep_evaluation(saved: SavedModel, data: str, options: dict[str, Any], figures: dict[str, Any]) -> None:
    """If the model is a run's, its report shows these figures from now on."""
    run = saved.folder.parent
    if saved.folder.name != "model" or not (run / "run.json").is_file():
        return
    entry = {"data": data, "options": {name: str(value) for name, value in options.items()}, "model": saved.fingerprint}
    try:
        others = [old for old in read_evaluations(run) if any(old[key] != entry[key] for key in entry)]
        write_json(run / EVALUATIONS, [*others, entry | {"figures": figures}])
    except WavesmithError as error:
        warn(f"The result was not added to the report: {error}")
    else:
        refresh_report(run)


def _view(history: History) -> Any:
    return import_module(f"wavesmith.tasks.{history.task if history.task in TASK_NAMES else 'custom'}.view")
