"""The pretrain task's settings."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, StringConstraints, model_validator

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.augment.distortion_settings import Distortions
from wavesmith.augment.settings import AugmentSettings
from wavesmith.data.settings import FolderSettings, NameFieldSettings
from wavesmith.engine.settings import EngineSettings
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.settings import AUTO, Auto, Section
from wavesmith.tasks.pretrain.attention import AttentionSettings
from wavesmith.tasks.pretrain.backprop import BackpropSettings
from wavesmith.tasks.pretrain.worker_settings import ContrastWorker, OrderWorker, WaveformWorker, Worker

WorkerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]


class Source(Section):
    path: str
    """A folder of recordings, or a list of them."""
    root: str | None = None
    """The folder in which the list's relative paths start."""
    distortions: str | None = None
    """A settings file with this corpus's own distortions."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class DataSettings(NameFieldSettings, FolderSettings):
    root: str | None = None
    """Where the relative paths of a list start, if not beside it."""
    more: tuple[Source, ...] = ()
    """Further corpora: each a path, or { path = ..., root = ..., distortions = a settings file of its own }."""
    validation_share: float = Field(0.05, gt=0, le=0.5)
    """The share of recordings held out when there is no --valid."""
    validation_chunks: PositiveInt | Auto = AUTO
    """How many fixed examples validate."""


class BatchSettings(Section):
    size: Annotated[int, Field(ge=2)] | Auto = AUTO
    """Examples in one process's batch."""
    chunk_seconds: Annotated[float, Field(ge=0.3, le=20)] | Auto = AUTO
    """The length of a chunk. A shorter recording is mirrored."""
    random_scale: bool = False
    """Give each chunk a random peak between 0 and 1."""
    positives: Literal["name", "file"] = "name"
    """A related chunk is from the same file, or from any whose name differs only in its last digits."""


class PretrainSettings(FrameNetworkSettings, EngineSettings):
    data: DataSettings = DataSettings()
    batch: BatchSettings = BatchSettings()
    augment: AugmentSettings = AugmentSettings()
    distortions: Distortions = Distortions()
    attention: AttentionSettings = AttentionSettings()
    backprop: BackpropSettings = BackpropSettings()
    workers: dict[WorkerName, Worker] = Field(default_factory=dict)

    @property
    def active_workers(self) -> dict[str, Worker]:
        return {name: worker for name, worker in sorted(self.workers.items()) if worker.weight}

    def unused(self) -> dict[str, str]:
        unused = self.augment.unused(self.features)
        if not any(isinstance(worker, ContrastWorker) for worker in self.active_workers.values()):
            unused["augment"] = "it makes the views of a contrast worker, and there is none. Use [distortions]"
        if not self.attention.keep:
            unused["attention"] = "it needs attention.keep"
        return unused

    @property
    def chunk_frames(self) -> int:
        return round(float(self.batch.chunk_seconds) * SAMPLE_RATE / self.samples_a_frame)

    @model_validator(mode="after")
    def _usable(self) -> Self:

        workers = self.active_workers
        attention = self.attention
        if not workers:
            raise ValueError("workers: at least one needs a weight above 0")
        if self.backprop.mode == "adversarial" and not set(self.backprop.adversaries) < workers.keys():
            raise ValueError(f"backprop.adversaries must name some, but not all, of {', '.join(workers)}")
        if attention.reads == "avg_time_batch" and "batch" in (attention.norm, attention.input_norm):
            raise ValueError("attention: a batch's mean cannot be batch-normalised")
        if self.augment.copies:
            raise ValueError("augment.copies does not apply to this task")
        for name, worker in workers.items():
            if isinstance(worker, WaveformWorker) and math.prod(worker.strides) != self.samples_a_frame:
                raise ValueError(f"workers.{name}.strides must multiply to {self.samples_a_frame}")
            needed = 2 * (worker.gap + worker.frames) if isinstance(worker, OrderWorker) else 9
            if self.batch.chunk_seconds != AUTO and self.chunk_frames < needed:
                raise ValueError(f"batch.chunk_seconds is too short for workers.{name}, which needs {needed} frames")
        return self
