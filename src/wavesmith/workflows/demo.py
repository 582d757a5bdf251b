"""`demo`: a whole job on synthetic data."""

from pathlib import Path

from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.outputs import OutputKind, writing_folder
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.evaluate import evaluate
from wavesmith.workflows.request import TrainRequest
from wavesmith.workflows.train import train

_MINUTES = 0.4


def _holds_no_other_synthetic_data(folder: Path) -> bool:
    """The demo writes only names that start with synthetic-, and its runs, so it can share a folder."""
    return not any(folder.glob("synthetic-*")) or any(folder.glob("*-run/run.json"))


def run_demo(name: str, out: Path, levels: Path | None) -> str:
    """Returns what is to be said of it."""
    task = find_task(name)
    if task.parts.demo is None:
        raise WavesmithError(f"The {name} task has no demo.")
    if levels and task.reads_audio:
        raise WavesmithError("--levels needs --task basecaller.")
    run = out / f"{name}-run"
    with writing_folder(out, OutputKind("a demo's folder", _holds_no_other_synthetic_data)):
        note(f"Generating synthetic data in {out}")
        data = task.demo(out, levels)
        train(TrainRequest(task=name, data=data.training, out=run, overrides=({"budget.minutes": _MINUTES},)))
    metrics = evaluate(run, data.test, "auto", dict(data.evaluate_options))
    return (
        f"On synthetic data that the model has not seen:\n{task.presenter().text(metrics)}\n"
        f"Report: {run / 'report.html'}\n"
        f"These figures say nothing about real recordings. To train on your own {data.real_data}:\n\n"
        f"    wavesmith train {name} YOUR_FOLDER --out run --minutes 5"
    )
