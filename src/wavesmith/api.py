"""The Python interface. It mirrors the commands. Whatever needs torch is imported on first use."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from wavesmith import plugins
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data import prepared
from wavesmith.data.corpus import scan_corpus, usable
from wavesmith.data.recording import Listing
from wavesmith.data.summary import summarise
from wavesmith.errors import WavesmithError
from wavesmith.inference.saved_model import read_model
from wavesmith.tasks import TASK_NAMES
from wavesmith.tasks.loading import open_model

if TYPE_CHECKING:
    from torch import Tensor, nn

    from wavesmith.tasks.basecaller.model import BasecallerModel
    from wavesmith.tasks.classifier.model import ClassifierModel
    from wavesmith.tasks.pretrain.model import PretrainedModel
    from wavesmith.tasks.speaker.model import SpeakerModel

AnyPath = str | Path


def train(
    task: str,
    data: AnyPath,
    *,
    out: AnyPath,
    preset: str | None = None,
    config: AnyPath | Sequence[AnyPath] | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    valid: AnyPath | None = None,
    init: AnyPath | None = None,
    seed: int | None = None,
    device: str = "auto",
    processes: int = 1,
    stream: bool = False,
    restart: bool = False,
    folds: int | None = None,
) -> dict[str, Any]:
    """Train into the folder `out`, or resume the run there. Returns the best model's validation figures.

    With `folds`, a classifier is also cross-validated, and those are the figures returned.

    >>> wavesmith.train("speaker", "voices", out="run", minutes=5, settings={"augment.noise": 0.5})
    """
    from wavesmith.tasks.running import launch

    flags = _flags(minutes, steps, epochs, seed)
    _, asked, job_for = _request(task, data, out, valid, init, stream, preset, config, [settings or {}, flags])
    return launch(task, lambda world: job_for(asked, Path(out), world), device, processes, restart=restart, folds=folds)


def tune(
    task: str,
    data: AnyPath,
    *,
    out: AnyPath,
    trials: int,
    space: Mapping[str, Any] | None = None,
    preset: str | None = None,
    config: AnyPath | Sequence[AnyPath] | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    valid: AnyPath | None = None,
    init: AnyPath | None = None,
    seed: int | None = None,
    device: str = "auto",
    processes: int = 1,
    stream: bool = False,
) -> dict[str, Any]:
    """Search settings until the study in `out` has this many trials. The budget is each trial's.

    `space` adds to the task's own ranges: "LOW:HIGH", "LOW:HIGH:log", a list of choices, or None to drop one.

    >>> wavesmith.tune("classifier", "clips", out="study", trials=12, minutes=0.5, space={"encoder.blocks": [2, 4]})
    """
    from wavesmith.tasks.searching import search

    flags = _flags(minutes, steps, epochs, seed)
    chosen, asked, job_for = _request(task, data, out, valid, init, stream, preset, config, [settings or {}, flags])
    return search(chosen, asked, job_for, Path(out), trials, space or {}, device, processes)


@overload
def load(model: AnyPath, *, task: Literal["speaker"], device: str = "auto") -> "SpeakerModel": ...
@overload
def load(model: AnyPath, *, task: Literal["classifier"], device: str = "auto") -> "ClassifierModel": ...
@overload
def load(model: AnyPath, *, task: Literal["pretrain"], device: str = "auto") -> "PretrainedModel": ...
@overload
def load(model: AnyPath, *, task: Literal["basecaller"], device: str = "auto") -> "BasecallerModel": ...
@overload
def load(model: AnyPath, *, task: str | None = None, device: str = "auto") -> Any: ...
def load(model: AnyPath, *, task: str | None = None, device: str = "auto") -> Any:
    """Open a run's best model, a model folder or an exported folder. Its methods depend on its task.

    Naming the `task` refuses a model of another, and tells a type checker what is returned.

    >>> wavesmith.load("run").verify("a.m4a", "b.wav").same
    """
    saved = read_model(model)
    if task not in (None, saved.card.task):
        raise WavesmithError(f"{model}: is a {saved.card.task} model, not a {task} model.")
    return open_model(saved, device)


def evaluate(model: AnyPath, data: AnyPath, *, device: str = "auto", **options: Any) -> dict[str, Any]:
    """`load(model).evaluate(data, **options)`. If the model is a run's, the figures also go into its report."""
    saved = read_model(model)
    method = open_model(saved, device).evaluate
    if foreign := options.keys() - signature(method).parameters.keys():
        raise WavesmithError(f"--{min(foreign).replace('_', '-')} does not apply to the task of {model}.")
    figures: dict[str, Any] = method(data, **options)
    if not saved.graph:
        from wavesmith.tasks.reporting import keep_evaluation

        keep_evaluation(saved, str(data), options, figures)
    return figures


def report(run: AnyPath, *others: AnyPath, out: AnyPath | None = None, audio: bool = True) -> Path:
    """Write a run's page, or one that compares several runs, and return its path."""
    from wavesmith.tasks.reporting import write_report

    return write_report([Path(each) for each in (run, *others)], Path(out) if out else None, audio)


def import_model(path: AnyPath, *, out: AnyPath, config: AnyPath | None = None) -> dict[str, Any]:
    """Turn another tool's checkpoint into the model folder `out`. `config` is that tool's settings file.

    >>> wavesmith.import_model("encoder.pt", out="ge2e")
    """
    from wavesmith.tasks import converting

    return converting.import_model(Path(path), Path(out), Path(config) if config else None)


def export_model(model: AnyPath, *, out: AnyPath, int8: bool = False, data: AnyPath | None = None) -> dict[str, Any]:
    """Write a model as ONNX to the folder `out`, if it does as well on `data`. Returns the comparison.

    >>> wavesmith.export_model("run", out="deployed", int8=True, data="voices")
    """
    saved = read_model(model)
    _check_folders(out, data)
    from wavesmith.tasks import converting

    return converting.export_model(saved, Path(out), int8, Path(data) if data else None)


def inspect(data: AnyPath) -> dict[str, Any]:
    """Speakers, hours, lengths, rates, problem files and duplicates."""
    return summarise(scan_corpus(data))


def prepare(data: AnyPath, *, out: AnyPath) -> dict[str, Any]:
    """Pack a corpus into shards in the folder `out`, which then serves as DATA. Returns what `inspect` would."""
    _check_folders(out, data)
    store = prepared.shard_store(Path(data), Path(out))
    corpus = usable(scan_corpus(data, cache=lambda _: store))
    listing = Listing(corpus.source, corpus.recordings, corpus.problems, corpus.label_order, corpus.from_folders)
    prepared.write_index(Path(out), listing, corpus.files)
    return summarise(corpus)


def from_arrays(
    clips: Sequence[np.ndarray],
    *,
    sample_rate: int = SAMPLE_RATE,
    labels: Sequence[object] | None = None,
    speakers: Sequence[object] | None = None,
    sessions: Sequence[object] | None = None,
) -> Path:
    """Arrays of samples as DATA. The ids are their positions: "0", "1" and so on.

    >>> wavesmith.train("classifier", wavesmith.from_arrays(clips, labels=words, speakers=who), out="run")
    """
    return prepared.pack_arrays(clips, sample_rate, label=labels, speaker=speakers, session=sessions)


def register_encoder(name: str, build: Callable[..., "nn.Module"]) -> None:
    """`build(inputs, size, **options)` makes a module from (batch, frames, inputs) to (batch, frames, size).

    The settings {"encoder.kind": "custom", "encoder.name": name} then choose it.
    """
    plugins.add(plugins.ENCODERS, name, build)


def register_task(
    name: str, *, outputs: int, target: Callable[[str], Sequence[float]], loss: Callable[["Tensor", "Tensor"], "Tensor"]
) -> None:
    """A task whose network gives `outputs` numbers for a recording. `target` turns a label into numbers, and `loss`
    a batch's outputs and targets into their mean loss."""
    if name in (*TASK_NAMES, "custom"):
        raise WavesmithError(f"The name {name} is taken.")
    plugins.add(plugins.TASKS, name, plugins.OwnTask(outputs, target, loss))


def _flags(minutes: float | None, steps: int | None, epochs: int | None, seed: int | None) -> dict[str, Any]:
    flags = {"budget.minutes": minutes, "budget.steps": steps, "budget.epochs": epochs, "training.seed": seed}
    return {key: value for key, value in flags.items() if value is not None}


def _request(
    task: str,
    data: AnyPath,
    out: AnyPath,
    valid: AnyPath | None,
    init: AnyPath | None,
    stream: bool,
    preset: str | None,
    config: AnyPath | Sequence[AnyPath] | None,
    overrides: list[Mapping[str, Any]],
) -> tuple[Any, Any, Callable[..., Any]]:
    """The task, its checked settings, and a function from settings, a run folder and a world to a job."""
    from wavesmith.tasks.base import Job, find_task
    from wavesmith.tasks.requests import asked_settings

    chosen, start, validation = find_task(task), read_model(init) if init else None, Path(valid) if valid else None
    asked = asked_settings(chosen, preset, start, config, overrides)
    _check_folders(out, data, valid)
    return chosen, asked, lambda own, run, world: Job(own, Path(data), validation, start, run / "model", world, stream)


def _check_folders(out: AnyPath, *sources: AnyPath | None) -> None:
    for source in (Path(source) for source in sources if source):
        if not source.exists():
            raise WavesmithError(f"{source}: no such file or folder.")
        if Path(out).resolve().is_relative_to(source.resolve()):
            raise WavesmithError(f"--out {out} is inside the data folder {source}. Choose a folder outside it.")
