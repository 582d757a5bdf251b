"""Joining a run's files and its task's own panels into report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wavesmith.console import warn
from wavesmith.errors import WavesmithError
from wavesmith.files import write_bytes, write_json
from wavesmith.inference.loaded_model import Evaluation
from wavesmith.metrics.caveats import as_stored
from wavesmith.metrics.counts import for_storage
from wavesmith.models.store import SavedModel
from wavesmith.outputs import OutputKind, claim_file, first_bytes
from wavesmith.reports.comparison_page import comparison_page
from wavesmith.reports.history import EVALUATIONS, read_evaluations, read_history
from wavesmith.reports.run_page import run_page
from wavesmith.tasks.registry import find_task

REPORT = "report.html"


_PAGE = OutputKind("a report", lambda path: " · Wavesmith</title>".encode() in first_bytes(path))


def write_report(runs: Sequence[Path], out: Path | None, audio: bool = True) -> Path:
    histories = [read_history(run) for run in runs]
    if len({history.task for history in histories}) > 1:
        raise WavesmithError(f"Runs of different tasks cannot be compared: {', '.join(h.task for h in histories)}.")
    first = histories[0]
    presenter = find_task(first.task, must_be_registered=False).presenter()
    if len(histories) > 1:
        path = claim_file(out or Path("comparison.html"), _PAGE)
        page = comparison_page(histories, presenter)
    else:
        path = claim_file(out or first.folder / REPORT, _PAGE)
        page = run_page(first, presenter, audio and first.settings["report"]["audio"])
    write_bytes(path, page.encode(errors="replace"))
    return path


def refresh_report(run: Path) -> None:
    """A page that cannot be written must not hide how the run or the evaluation ended."""
    try:
        write_report([run], None)
    except WavesmithError as error:
        warn(f"The report was not written: {error}")


def keep_evaluation(saved: SavedModel, data: str, options: dict[str, Any], metrics: dict[str, Any]) -> None:
    """If the model is a run's, its report shows these figures from now on."""
    run = saved.folder.parent
    if saved.folder.name != "model" or not (run / "run.json").is_file():
        return
    entry = {"data": data, "options": {name: str(value) for name, value in options.items()}, "model": saved.fingerprint}
    details = metrics.details if isinstance(metrics, Evaluation) else {}
    figures = {name: value for name, value in as_stored(for_storage(metrics)).items() if name not in details}
    try:
        others = [old for old in read_evaluations(run) if any(old[key] != entry[key] for key in entry)]
        write_json(run / EVALUATIONS, [*others, entry | {"figures": figures, "details": details}], indent=None)
    except WavesmithError as error:
        warn(f"The result was not added to the report: {error}")
    else:
        refresh_report(run)
