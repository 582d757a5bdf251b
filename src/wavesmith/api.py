"""The Python interface. It mirrors the commands."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavesmith.console import note
from wavesmith.data.corpus import scan_corpus
from wavesmith.data.summary import summarise
from wavesmith.errors import WavesmithError
from wavesmith.inference.saved_model import SavedModel, read_model
from wavesmith.settings import Table, check, flatten, merge, nest
from wavesmith.tasks.loading import open_model

if TYPE_CHECKING:
    from wavesmith.tasks.base import Task


def train(
    task: str,
    data: str | Path,
    *,
    out: str | Path,
    preset: str | None = None,
    config: str | Path | Sequence[str | Path] = (),
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    valid: str | Path | None = None,
    init: str | Path | None = None,
    seed: int | None = None,
    device: str = "auto",
    restart: bool = False,
    folds: int | None = None,
) -> dict[str, Any]:
    """Train into the folder `out`, or resume the run there. Returns the best model's validation figures.

    With `folds`, a classifier is also cross-validated, and those are the figures returned.

    >>> wavesmith.train("speaker", "voices", out="run", minutes=5, settings={"augment.noise": 0.5})
    """
    from wavesmith.engine.world import join_world
    from wavesmith.nn.devices import denormals_flushed
    from wavesmith.tasks.base import Job, find_task
    from wavesmith.tasks.running import run_job

    chosen, start = find_task(task), read_model(init) if init else None
    flags = {"budget.minutes": minutes, "budget.steps": steps, "budget.epochs": epochs, "training.seed": seed}
    files = [config] if isinstance(config, str | Path) else list(config or ())
    layers = [
        *(chosen.read_config(Path(file)) for file in files),
        nest(settings or {}),
        nest({key: value for key, value in flags.items() if value is not None}),
    ]
    asked = check(chosen.settings, _layered(chosen, preset, start, layers), ", ".join(map(str, files)) or "train")
    _check_folders(Path(out), [Path(source) for source in (data, valid) if source])
    with denormals_flushed(), join_world(device) as world:
        job = Job(asked, Path(data), Path(valid) if valid else None, start, Path(out) / "model", world)
        return run_job(chosen, job, restart=restart, folds=folds)


def load(model: str | Path, *, device: str = "auto") -> Any:
    """Open a run's best model, a model folder or an exported folder. Its methods depend on its task.

    >>> wavesmith.load("run").verify("a.m4a", "b.wav").same
    """
    return open_model(read_model(model), device)


def import_model(path: str | Path, *, out: str | Path, config: str | Path | None = None) -> dict[str, Any]:
    """Turn another tool's checkpoint into the model folder `out`. `config` is that tool's settings file.

    >>> wavesmith.import_model("encoder.pt", out="ge2e")
    """
    from wavesmith.tasks import converting

    return converting.import_model(Path(path), Path(out), Path(config) if config else None)


def export_model(
    model: str | Path, *, out: str | Path, int8: bool = False, data: str | Path | None = None
) -> dict[str, Any]:
    """Write a model as ONNX to the folder `out`, if it does as well on `data`. Returns the comparison.

    >>> wavesmith.export_model("run", out="deployed", int8=True, data="voices")
    """
    saved = read_model(model)
    _check_folders(Path(out), [Path(data)] if data else [])
    from wavesmith.tasks import converting

    return converting.export_model(saved, Path(out), int8, Path(data) if data else None)


def inspect(data: str | Path) -> dict[str, Any]:
    """Speakers, hours, lengths, rates, problem files and duplicates."""
    return summarise(scan_corpus(data))


def _layered(task: "Task[Any]", preset: str | None, init: SavedModel | None, layers: list[Table]) -> Table:
    """The preset, then the network of an --init model, then each layer."""
    is_pretrained = init is not None and init.card.task == "pretrain" and task.after_pretraining is not None
    if init and init.card.task != task.name and not is_pretrained:
        raise WavesmithError(f"{init.folder}: is a {init.card.task} model, and cannot start a {task.name} run.")
    if init and init.graph:
        raise WavesmithError(f"{init.folder}: is exported, and cannot be trained. Use the model that it came from.")
    from wavesmith.tasks.base import read_preset

    from_config = next(filter(None, [layer.pop("preset", None) for layer in layers]), None)
    for_init = task.tuning_presets.get(init.card.settings["encoder"]["kind"]) if init else None
    for_init = task.after_pretraining if is_pretrained else for_init
    table = read_preset(task.name, str(preset or from_config or for_init or "fast"))
    if init is None and "encoder" not in table:
        raise WavesmithError(f"The preset {preset} fine-tunes a model. Name one with --init.")
    if init:
        network = {name: init.card.settings[name] for name in task.network_tables if name in init.card.settings}
        table |= network
    for layer in layers:
        # A budget replaces the one below it, whatever its unit.
        table = merge(table | ({"budget": {}} if layer.get("budget") else {}), layer)
    if init and (changed := [key for key, value in flatten(network).items() if flatten(table).get(key) != value]):
        note(f"Changed from the --init model: {', '.join(changed)}")
    return table


def _check_folders(out: Path, sources: list[Path]) -> None:
    for source in sources:
        if not source.exists():
            raise WavesmithError(f"{source}: no such file or folder.")
        if out.resolve().is_relative_to(source.resolve()):
            raise WavesmithError(f"--out {out} is inside the data folder {source}. Choose a folder outside it.")
