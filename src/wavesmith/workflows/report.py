"""Joining a run's files and its task's own panels into report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from wavesmith.console import warn
from wavesmith.errors import WavesmithError
from wavesmith.files import write_errors_named, write_json
from wavesmith.metrics.caveats import as_stored
from wavesmith.metrics.counts import for_storage
from wavesmith.models.store import SavedModel
from wavesmith.outputs import Guard, RunGuard
from wavesmith.reports.comparison_page import comparison_page
from wavesmith.reports.history import EVALUATIONS, read_evaluations, read_history
from wavesmith.reports.run_page import run_page
from wavesmith.tasks.registry import find_task

REPORT = "report.html"


def write_report(runs: Sequence[Path], out: Path | None, audio: bool = True, overwrite: bool = False) -> Path:
    histories = [read_history(run) for run in runs]
    if len({history.task for history in histories}) > 1:
        raise WavesmithError(f"Runs of different tasks cannot be compared: {', '.join(h.task for h in histories)}.")
    first = histories[0]
    presenter = find_task(first.task, must_be_registered=False).presenter()
    guard = Guard(overwrite=overwrite)
    if len(histories) > 1:
        path = guard.claim(out or "comparison.html")
        guard.write(path, comparison_page(histories, presenter))
    else:
        guard = guard if out or overwrite else RunGuard()
        path = guard.claim(out or first.folder / REPORT)
        guard.write(path, run_page(first, presenter, audio and first.settings["report"]["audio"]))
    return path


def refresh_report(run: Path) -> None:
    """A page that cannot be written must not hide how the run or the evaluation ended."""
    try:
        write_report([run], None)
    except WavesmithError as error:
        warn(f"The report was not written: {error}")


def keep_evaluation(
    saved: SavedModel, data: str, options: dict[str, Any], metrics: dict[str, Any], details: dict[str, Any]
) -> None:
    """If the model is a run's, its report shows these figures from now on."""
    run = saved.folder.parent
    if saved.folder.name != "model" or not (run / "run.json").is_file():
        return
    entry = {"data": data, "options": {name: str(value) for name, value in options.items()}, "model": saved.fingerprint}
    figures = {name: value for name, value in as_stored(for_storage(metrics)).items() if name not in details}
    try:
        # Evaluations take turns, so that none is lost and the last page shows them all.
        with write_errors_named(run), FileLock(run / ".evaluations.lock"):
            others = [old for old in read_evaluations(run) if any(old[key] != entry[key] for key in entry)]
            write_json(run / EVALUATIONS, [*others, entry | {"figures": figures, "details": details}], indent=None)
            refresh_report(run)
    except WavesmithError as error:
        warn(f"The result was not added to the report: {error}")
