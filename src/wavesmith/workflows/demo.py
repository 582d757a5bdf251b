"""`demo`: a whole job on synthetic data."""

import filecmp
from pathlib import Path

from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.output_folders import other_work, staging_in, visible_files
from wavesmith.tasks.registry import find_task
from wavesmith.tasks.spec import DemoData, TaskSpec
from wavesmith.workflows.evaluate import evaluate
from wavesmith.workflows.request import TrainRequest
from wavesmith.workflows.train import train

_MINUTES = 0.4


def run_demo(name: str, out: Path, levels: Path | None) -> str:
    """Returns what is to be said of it."""
    task = find_task(name)
    if task.parts.demo is None:
        raise WavesmithError(f"The {name} task has no demo.")
    if levels and task.reads_audio:
        raise WavesmithError("--levels needs --task basecaller.")
    run = out / f"{name}-run"
    note(f"Generating synthetic data in {out}")
    data = _generate(task, out, levels)
    train(TrainRequest(task=name, data=data.training, out=run, overrides=({"budget.minutes": _MINUTES},)))
    metrics = evaluate(run, data.test, "auto", dict(data.evaluate_options))
    return (
        f"On synthetic data that the model has not seen:\n{task.presenter().text(metrics)}\n"
        f"Report: {run / 'report.html'}\n"
        f"These figures say nothing about real recordings. To train on your own {data.real_data}:\n\n"
        f"    wavesmith train {name} {data.real_arguments} --out run --minutes 5"
    )


def _generate(task: TaskSpec, out: Path, levels: Path | None) -> DemoData:
    """The data is the same each time, so the demo adds what is missing and replaces nothing."""
    with staging_in(out) as staging:

        def placed(path: Path) -> Path:
            return out / path.relative_to(staging)

        data = task.demo(staging, levels)
        files = {placed(path): path for path in visible_files(staging)}
        for path, new in files.items():
            if path.exists() and not filecmp.cmp(path, new, shallow=False):
                raise other_work(out, path, "differs from the demo's")
        for path, new in files.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                new.rename(path)
    options = {name: placed(path) for name, path in data.evaluate_options.items()}
    return data._replace(training=placed(data.training), test=placed(data.test), evaluate_options=options)
