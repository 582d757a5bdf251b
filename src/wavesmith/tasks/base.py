"""What a task gives to the API, and what it gets from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from torch import nn

from wavesmith import plugins
from wavesmith.console import note
from wavesmith.data.cache import AudioCache
from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.data.streaming import StreamedAudio
from wavesmith.data.summary import amounts
from wavesmith.engine.recipe import Monitor, Recipe
from wavesmith.engine.settings import Budget, EngineSettings
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.inference.foreign import Checkpoint
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.nn.devices import size_limited
from wavesmith.settings import Table, check, read_toml
from wavesmith.tasks.loading import task_module

S = TypeVar("S", bound=EngineSettings)
OPTIMISER_SPACE = {"optimiser.rate": "1e-4:5e-2:log", "optimiser.weight_decay": "1e-3:0.3:log"}


@dataclass(frozen=True)
class Job(Generic[S]):
    """A request to train. Its settings may lack a budget, and may hold "auto"."""

    settings: S
    data: Path
    valid: Path | None
    init: SavedModel | None
    model_folder: Path
    world: World
    stream: bool = False
    corpus: Corpus | None = None
    """The part of `data` to use, if not all of it."""

    def load(self, source: str | Path, **options: Any) -> Corpus:
        return load_corpus(source, cache=StreamedAudio if self.stream else AudioCache, **options)


class Prepared(NamedTuple):
    recipe: Recipe
    settings: EngineSettings
    """With a budget, and with the task's own "auto" values decided."""
    inputs: dict[str, str]
    """Fingerprints of the data. A resume must match them."""
    summary: dict[str, dict[str, float]]
    """For each of training and validation, amounts by their unit."""
    files: dict[str, str]
    """Digests by id, where the data is many files."""

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        settings: EngineSettings,
        training: list[Corpus],
        validation: list[Corpus],
        sounds: dict[str, str],
    ) -> "Prepared":
        parts = {"Training": training, "Validation": validation}
        inputs = {f"{role.lower()} data": "+".join(c.fingerprint for c in part) for role, part in parts.items()}
        files = {r.id: f.digest for c in training + validation for r, f in zip(c.recordings, c.files, strict=True)}
        return cls(recipe, settings, inputs | sounds, {role: amounts(part) for role, part in parts.items()}, files)


@dataclass(frozen=True)
class Task(Generic[S]):
    name: str
    settings: type[S]
    prepare: Callable[[Job[S]], Prepared]
    network: Callable[[S, Card], nn.Module]
    """The deployable network, with fresh weights."""
    convert: Callable[[Checkpoint], SavedModel | None]
    """Another tool's checkpoint as a model, or None if this task does not know its form."""
    monitor: Monitor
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
    search_space: dict[str, str] = field(default_factory=lambda: dict(OPTIMISER_SPACE))
    """What `tune` searches unless it is told otherwise."""

    def network_for(self, saved: SavedModel) -> nn.Module:
        with size_limited(saved.folder):
            return self.network(check(self.settings, saved.card.settings, saved.folder), saved.card)


def read_preset(task: str, name: str) -> Table:
    folder = Path(__file__).parent / ("custom" if task in plugins.TASKS else task) / "presets"
    presets = {path.stem: path for path in sorted(folder.glob("*.toml"))}
    if name not in presets:
        raise WavesmithError(f"{task} has no preset {name!r}. Choose from {', '.join(presets)}.")
    return read_toml(presets[name])


def find_task(name: str) -> Task[Any]:
    module = task_module(name, "task")
    task: Task[Any] = module.own_task(name) if name in plugins.TASKS else module.TASK
    return task


def with_budget(settings: S, hours: float) -> S:
    """Choose a budget for this much data, if the user gave none."""
    if settings.budget.is_set:
        return settings
    budget = Budget(minutes=min(max(round(3 * hours), 2), 480))
    note(f"No budget given: training for {budget}, to suit {hours:.2f} hours of data. --minutes sets another.")
    return settings.model_copy(update={"budget": budget})
