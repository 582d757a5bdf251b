"""From what a user asks for to checked settings: the preset, an --init model, files, overrides and flags."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.inference.saved_model import SavedModel
from wavesmith.settings import Table, check, flatten, merge, nest
from wavesmith.tasks.base import Task, read_preset


def asked_settings(
    task: Task[Any],
    preset: str | None,
    init: SavedModel | None,
    config: str | Path | Sequence[str | Path] | None,
    overrides: Sequence[Mapping[str, Any]],
) -> Any:
    """Each of these is laid over the one before."""
    files = [config] if isinstance(config, str | Path) else list(config or ())
    layers = [*(task.read_config(Path(file)) for file in files), *map(nest, overrides)]
    from_config = next(filter(None, [layer.pop("preset", None) for layer in layers]), None)
    for_init = _preset_for(task, init) if init else None
    table = read_preset(task.name, str(preset or from_config or for_init or "fast"))
    if init is None and "encoder" not in table:
        raise WavesmithError(f"The preset {preset} fine-tunes a model. Name one with --init.")
    network = {name: own for name, own in init.card.settings.items() if name in task.network_tables} if init else {}
    table |= network
    for layer in layers:
        table = _laid_over(table, layer, task)
    if changed := [key for key, value in flatten(network).items() if flatten(table).get(key) != value]:
        note(f"Changed from the --init model: {', '.join(changed)}")
    return check(task.settings, table, ", ".join(map(str, files)) or "train")


def _laid_over(table: Table, layer: Table, task: Task[Any]) -> Table:
    if layer.keys() >= task.settings.model_fields.keys():  # such as a run's config.toml, where unset means unset
        return layer
    return merge(table | ({"budget": {}} if layer.get("budget") else {}), layer)  # a budget has one unit


def _preset_for(task: Task[Any], init: SavedModel) -> str | None:
    if init.graph:
        raise WavesmithError(f"{init.folder}: is exported, and cannot be trained. Use the model that it came from.")
    if init.card.task == task.name:
        return task.tuning_presets.get(init.card.settings["encoder"]["kind"])
    if init.card.task != "pretrain" or task.after_pretraining is None:
        raise WavesmithError(f"{init.folder}: is a {init.card.task} model, and cannot start a {task.name} run.")
    return task.after_pretraining
