"""What all recipes share: their job, what the model has seen, and publishing it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from wavesmith.engine.recipe import Batch, BatchKey, FirstFit, Metrics, Monitor, Objective
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import EngineSettings
from wavesmith.inference.torch_runtime import weights_of
from wavesmith.models.card import Card, with_least_rate
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.settings import as_table
from wavesmith.tasks.common.training_spec import Job

S = TypeVar("S", bound=EngineSettings)

_NOT_FIGURES = ("thresholds", "calibration")


@dataclass(frozen=True)
class ModelFacts:
    """What a task adds to its model's card."""

    preprocessing: dict[str, Any]
    labels: Sequence[str] = ()
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    metrics: Metrics = field(default_factory=dict)


class TaskRecipe(ABC, Generic[S]):
    monitor: Monitor
    objective: Objective
    batches_per_epoch: int
    first_fit: FirstFit | None = None
    least_rate: int | None = None

    def __init__(self, task: str, job: Job[S]) -> None:
        """The job's settings hold no "auto" any more."""
        self.task = task
        self.settings = job.settings
        self.world = job.world
        self.run = RunFolder(job.run)
        self.provenance = Provenance.of(job.lessons.teacher if job.lessons else job.init)

    @abstractmethod
    def batch(self, key: BatchKey) -> Batch: ...

    @abstractmethod
    def validate(self, step: int) -> Metrics:
        """Any `thresholds` and `calibration` among the metrics become the model's."""

    @abstractmethod
    def facts(self) -> ModelFacts: ...

    def publish(self, metrics: Metrics) -> None:
        facts = self.facts()
        card = Card(
            task=self.task,
            settings=as_table(self.settings),
            labels=list(facts.labels),
            preprocessing=with_least_rate(facts.preprocessing, self.least_rate),
            thresholds=metrics.get("thresholds", {}),
            calibration=metrics.get("calibration"),
            figures={name: value for name, value in metrics.items() if name not in _NOT_FIGURES} | facts.metrics,
            seen_speakers=self.provenance.speakers,
            imported=self.provenance.imported,
            licence=self.provenance.licence,
        )
        extras = self.provenance.extras | dict(facts.extras)
        SavedModel(self.run.model, card, weights_of(self.objective.model), extras).write()
