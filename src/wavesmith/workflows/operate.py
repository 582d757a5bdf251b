"""Any operation as a command: open its models, and carry out its plan."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypedDict

from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.recording import Problem
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import Results
from wavesmith.inference.execution import executed
from wavesmith.inference.loaded_model import ProblemEntry, problem_entries
from wavesmith.inference.work import Findings
from wavesmith.notices import Notice
from wavesmith.operations.declared import Operation
from wavesmith.options import check_options, only
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.load import load


class Summary(TypedDict):
    recordings: int
    """The number that have a result."""
    new: int
    """The number that this call worked on. An earlier call had done the others."""
    rows: int
    """The events, turns, frames or rows in the output."""
    warnings: list[Notice]
    problems: list[ProblemEntry]


def operate(
    operation: Operation,
    model: str | Path,
    data: Sequence[Data],
    out: str | Path,
    options: Mapping[str, Any],
    visit: Callable[[str, Any], None] | None = None,
) -> Summary:
    inputs = [as_source(source) for source in data]
    if not inputs:
        raise WavesmithError(f"Give {operation.name} a file, a folder or a manifest to work on.")
    check_options(operation.options, options)
    options = with_models_opened(only(operation.options, options), options.get("device") or "auto")
    opened = open_for(operation, model, options)
    plan = resolve_name(operation.plan)(opened, inputs, Path(out), options)
    saved = opened.model._saved if operation.task == "gallery" else opened._saved
    with executed(plan, saved, inputs, options) as (store, findings, new, written):
        if visit:
            for recording, result in plan.work.results(store):
                visit(recording.id, result)
        return Summary(
            recordings=store.count - len(store.problems()),
            new=new,
            rows=written.rows,
            warnings=findings.notices,
            problems=problem_entries(findings.problems),
        )


def as_results(results: Mapping[str, Any], summary: Summary) -> Results[Any]:
    return Results(results, Findings([Problem(**problem) for problem in summary["problems"]], summary["warnings"]))


def open_for(operation: Operation, model: str | Path, options: Mapping[str, Any]) -> Any:
    """Its network is loaded only if there is work for it."""
    device = options.get("device", "auto")
    if operation.task == "gallery":
        from wavesmith.workflows.galleries import open_gallery

        return open_gallery(model, device, options.get("model"))
    if operation.task == "index":
        from wavesmith.workflows.indexes import open_index_model

        return open_index_model(model, device)
    if operation.task == "clip":
        opened = load(model, None, device, is_lazy=True)
        if not find_task(opened.task).predicts:
            raise WavesmithError(
                f"{model}: is a {opened.task} model, and predict needs a classifier, a regressor, an anomaly model "
                "or a task of your own. `wavesmith --help` lists the command for each kind of model."
            )
        return opened
    return load(model, operation.task, device, is_lazy=True)


def with_models_opened(options: Mapping[str, Any], device: str) -> dict[str, Any]:
    """With the segmentation model and the gallery that options name, in place of their paths."""
    opened = dict(options)
    if isinstance(options.get("segmentation"), str | Path):
        opened["segmentation"] = load(options["segmentation"], "segmentation", device, is_lazy=True)
    if isinstance(options.get("gallery"), str | Path):
        from wavesmith.workflows.galleries import open_gallery

        opened["gallery"] = open_gallery(options["gallery"], device)
    return opened
