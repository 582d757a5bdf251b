"""What a task gives to the API, and what it gets from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from torch import nn

from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.engine.recipe import Recipe
from wavesmith.engine.settings import Budget, EngineSettings
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.inference.foreign import Checkpoint
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.settings import Table, check, read_toml
from wavesmith.tasks.loading import task_module

S = TypeVar("S", bound=EngineSettings)


@dataclass(frozen=True)
class Job(Generic[S]):
    """A request to train. Its settings may lack a budget, and may hold "auto"."""

    settings: S
    data: Path
    valid: Path | None
    init: SavedModel | None
    model_folder: Path
    world: World
    corpus: Corpus | None = None
    """The part of `data` to use, if not all of it."""


class Prepared(NamedTuple):
    recipe: Recipe
    settings: EngineSettings
    """With a budget, and with the task's own "auto" values decided."""
    inputs: dict[str, str]
    """Fingerprints of the data. A resume must match them."""


@dataclass(frozen=True)
class Task(Generic[S]):
    name: str
    settings: type[S]
    prepare: Callable[[Job[S]], Prepared]
    network: Callable[[S, Card], nn.Module]
    """The deployable network, with fresh weights."""
    convert: Callable[[Checkpoint], SavedModel | None]
    """Another tool's checkpoint as a model, or None if this task does not know its form."""
    read_config: Callable[[Path], Table] = read_toml
    """Reads --config, which may be another tool's. A key `preset` names the preset that it is laid over."""
    cross_validate: Callable[[Job[S], int, Callable[[Job[S]], Any]], dict[str, Any]] | None = None
    """Takes the job, the number of folds, and a function that trains a job and opens its model."""
    network_tables: tuple[str, ...] = ("features", "encoder")
    """The settings that an --init model dictates."""
    tuning_presets: dict[str, str] = field(default_factory=dict)
    """By the kind of an --init model's encoder: the default preset, where `fast` would not suit it."""
    after_pretraining: str | None = None
    """The default preset for an --init model of the pretrain task, if this task can build on one."""

    def network_for(self, saved: SavedModel) -> nn.Module:
        return self.network(check(self.settings, saved.card.settings, saved.folder), saved.card)


def read_preset(task: str, name: str) -> Table:
    presets = {path.stem: path for path in sorted((Path(__file__).parent / task / "presets").glob("*.toml"))}
    if name not in presets:
        raise WavesmithError(f"{task} has no preset {name!r}. Choose from {', '.join(presets)}.")
    return read_toml(presets[name])


def find_task(name: str) -> Task[Any]:
    task: Task[Any] = task_module(name, "task").TASK
    return task


def with_budget(settings: S, hours: float) -> S:
    """Choose a budget for this much data, if the user gave none."""
    if settings.budget.is_set:
        return settings
    budget = Budget(minutes=min(max(round(3 * hours), 2), 480))
    note(f"No budget given: training for {budget}, to suit {hours:.2f} hours of data. --minutes sets another.")
    return settings.model_copy(update={"budget": budget})
