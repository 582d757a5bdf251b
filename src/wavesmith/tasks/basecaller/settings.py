"""The basecaller task's settings."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from wavesmith.engine.settings import EngineSettings
from wavesmith.nanopore.scaling import SignalSettings
from wavesmith.nn.base_heads import CrfSettings, CtcSettings
from wavesmith.nn.level_net import LevelNetSettings
from wavesmith.nn.quartznet import QuartzNetSettings
from wavesmith.nn.serial import SerialSettings
from wavesmith.settings import AUTO, Auto, Section


class DataSettings(Section):
    chunks: PositiveInt | None = None
    """Train on only the first this many chunks."""
    validation_chunks: PositiveInt = 500
    """The most chunks that validate. Without validation/ or --valid, they are the last, and at most 5% of all."""


class BatchSettings(Section):
    size: PositiveInt | Auto = AUTO
    """Chunks in one process's batch."""


class AugmentSettings(Section):
    scale: NonNegativeFloat = 0.0
    """The deviation of a random factor on each chunk, as from an error in its read's scaling."""
    shift: NonNegativeFloat = 0.0
    """The deviation of a random offset, likewise."""
    noise: NonNegativeFloat = 0.0
    """The largest deviation of added white noise."""
    stretch: float = Field(0.0, ge=0, le=0.5)
    """The most by which a batch is slowed or hastened, as a share of its length."""


class CallingSettings(Section):
    chunk: int = Field(4000, ge=100, le=100_000)
    """Samples that the network sees at once."""
    overlap: NonNegativeInt = 500
    """Samples that neighbouring chunks share."""
    decoder: Literal["greedy", "viterbi", "beam"] = "beam"
    """The default: greedy, viterbi or beam."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if 2 * self.overlap > self.chunk:
            raise ValueError("overlap must be at most half of chunk")
        return self


class BasecallerSettings(EngineSettings):
    data: DataSettings = DataSettings()
    batch: BatchSettings = BatchSettings()
    augment: AugmentSettings = AugmentSettings()
    signal: SignalSettings = SignalSettings()
    encoder: LevelNetSettings | QuartzNetSettings | SerialSettings = Field(LevelNetSettings(), discriminator="kind")
    head: CtcSettings | CrfSettings = Field(CrfSettings(), discriminator="kind")
    calling: CallingSettings = CallingSettings()
