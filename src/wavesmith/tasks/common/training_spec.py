"""What a task declares for training, and what it is given."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from wavesmith.audio.decode import MIN_SECONDS
from wavesmith.data.bandwidth import Marks, as_heard, suitable_rate
from wavesmith.data.cache import AudioCache
from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.data.recording import Listing, ReadOptions
from wavesmith.data.streaming import StreamedAudio
from wavesmith.data.summary import amounts
from wavesmith.engine.recipe import Metrics, Monitor, Recipe
from wavesmith.engine.settings import EngineSettings
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.settings import Table, merge, read_toml
from wavesmith.tasks.common.lessons import Answer, Lessons

S = TypeVar("S", bound=EngineSettings)

OPTIMISER_SPACE = {"optimiser.rate": "1e-4:5e-2:log", "optimiser.weight_decay": "1e-3:0.3:log"}


@dataclass(frozen=True)
class Job(Generic[S]):
    """One run, on one process. Its settings may lack a budget, and may hold "auto"."""

    settings: S
    data: Path
    valid: Path | None
    init: SavedModel | None
    run: Path
    world: World
    stream: bool = False
    corpus: Corpus | None = None
    """The part of `data` to use, if not all of it."""
    held_out: Corpus | None = None
    """Validation clips that are already chosen."""
    candidates: Mapping[str, SavedModel] = field(default_factory=dict)
    """For a selection, the --init models by name. There is no `init` then."""
    task: str = ""
    """The task's name."""
    most_megabytes: float = math.inf
    is_teacher: bool = False
    """A teacher never learns from its held-out data, on which its student is validated."""
    lessons: Lessons | None = None

    def load(
        self,
        source: str | Path | Listing,
        options: ReadOptions,
        marks: Marks | None = None,
        min_seconds: float = MIN_SECONDS,
    ) -> Corpus:
        """At the rate of the run's front end, which must be able to hear the training data or its `marks`."""
        settings: Any = self.settings
        options = replace(options, sample_rate=settings.features.rate)
        corpus = load_corpus(
            source, options, min_seconds=min_seconds, cache=StreamedAudio if self.stream else AudioCache
        )
        return as_heard(corpus, marks) if settings.data.check_band and options.part != "valid" else corpus

    def validation_source(self, training: Corpus) -> Path | None:
        """--valid, or DATA itself if it has a validation part."""
        return self.valid or (self.data if training.parts >= {"train", "valid"} else None)


Fit = Callable[[Job[Any]], tuple[SavedModel, Runtime]]
"""Trains a job, or resumes it, and opens its model."""


class RunData(NamedTuple):
    """What a run records of its data."""

    inputs: dict[str, str]
    """Fingerprints. A resume must match them."""
    summary: dict[str, dict[str, float]]
    """For each of training and validation, amounts by their unit."""
    files: dict[str, str]
    """Digests by id, where the data is many files."""

    @classmethod
    def of(
        cls, training: list[Corpus], validation: list[Corpus], sounds: dict[str, str], groups: str = "speakers"
    ) -> "RunData":
        parts = {"Training": training, "Validation": validation}
        inputs = {f"{role.lower()} data": "+".join(c.fingerprint for c in part) for role, part in parts.items()}
        files = {r.id: f.digest for c in training + validation for r, f in zip(c.recordings, c.files, strict=True)}
        summary = {role: amounts(part, groups) for role, part in parts.items()}
        return cls(inputs | sounds, summary, files)


class TrainingSetup(NamedTuple):
    recipe: Recipe
    settings: EngineSettings
    """With a budget, and with the task's own "auto" values decided."""
    data: RunData


class FitAtOnce(NamedTuple):
    settings: EngineSettings
    """With the task's own "auto" values decided."""
    data: RunData
    fit: Callable[[], tuple[SavedModel, Metrics]]


def _no_steps(job: Job[Any]) -> TrainingSetup:
    raise WavesmithError(f"The {job.task} task takes no steps.")


def _rate_for_clips(data: Path, settings: Any) -> int:
    return suitable_rate(data, settings.data.read_options("train"))


@dataclass(frozen=True, kw_only=True)
class TrainingSpec(Generic[S]):
    settings: type[S]
    presets: Mapping[str, Table]
    """`fast` is the default."""
    format_1_presets: Mapping[str, Table] = field(default_factory=dict)
    """The values that changed presets had in format 1, whose runs did not store them."""
    set_up: Callable[[Job[S]], TrainingSetup] = _no_steps
    at_once: Callable[[Job[S]], FitAtOnce] | None = None
    """In place of `set_up`, for a model that takes no steps. The job's `candidates` are its --init models."""
    monitor: Monitor
    read_config: Callable[[Path], Table] = read_toml
    """Reads --config, which may be another tool's. A key `preset` names the preset that it is laid over."""
    cross_validate: Callable[[Job[S], int, Fit], Metrics] | None = None
    """Its second argument is the number of folds."""
    finish: Callable[[Any], None] | None = None
    """Given the recipe once its steps are over, on the main process, it may fit more to the published model."""
    answer: Answer | None = None
    """How its models teach, if `set_up` takes a job's `lessons`."""
    student_settings: Mapping[str, Any] = field(default_factory=dict)
    """By dotted key, how a student with one label a clip differs from `fast`."""
    choose_rate: Callable[[Path, S], int] = _rate_for_clips
    """For a sample rate of "auto", from DATA."""
    suit_features: Callable[[Path, S, int], Table] | None = None
    """Keys of [features] that suit DATA at this rate, where the preset leaves the rate to the data too."""
    network_tables: tuple[str, ...] = ("features", "encoder", "adapter")
    """The settings that an --init model dictates."""
    keys_of_the_data: tuple[str, ...] = ()
    """Dotted keys of those tables that describe what the model was trained on, and so are not dictated."""
    preset_for_init: Callable[[Card], str] = lambda init: "fast"
    search_space: Mapping[str, str] = field(default_factory=lambda: OPTIMISER_SPACE)
    """What `tune` searches unless it is told otherwise."""

    def preset(self, name: str) -> Table:
        if name not in self.presets:
            raise WavesmithError(f"This task has no preset {name!r}. Choose from {', '.join(self.presets)}.")
        return copy.deepcopy(self.presets[name])


def read_presets(folder: Path) -> dict[str, Table]:
    """A preset that `extends` another is laid over it."""
    presets = {path.stem: read_toml(path) for path in sorted(folder.glob("*.toml"))}
    bases = {name: table.pop("extends") for name, table in presets.items() if "extends" in table}
    return presets | {name: merge(presets[base], presets[name]) for name, base in bases.items()}
