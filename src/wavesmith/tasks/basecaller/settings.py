"""The basecaller task's settings."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from wavesmith.engine.settings import EngineSettings
from wavesmith.settings import AUTO, Auto, Section
from wavesmith.tasks.basecaller.decoding import CallingSettings
from wavesmith.tasks.basecaller.network import BasecallerNetworkSettings


class DataSettings(Section):
    chunks: PositiveInt | None = None
    """Train on only the first this many chunks."""
    validation_chunks: PositiveInt = 500
    """The most chunks that validate. Without validation/ or --valid, they are the last, and at most 5% of all."""


class BatchSettings(Section):
    size: PositiveInt | Auto = AUTO
    """Chunks in one process's batch."""


class CurrentAugmentSettings(Section):
    scale: NonNegativeFloat = 0.0
    """The deviation of a random factor on each chunk, as from an error in its read's scaling."""
    shift: NonNegativeFloat = 0.0
    """The deviation of a random offset, likewise."""
    noise: NonNegativeFloat = 0.0
    """The largest deviation of added white noise."""
    stretch: float = Field(0.0, ge=0, le=0.5)
    """The most by which a batch is slowed or hastened, as a share of its length."""


class BasecallerSettings(BasecallerNetworkSettings, EngineSettings):
    data: DataSettings = DataSettings()
    batch: BatchSettings = BatchSettings()
    augment: CurrentAugmentSettings = CurrentAugmentSettings()
    calling: CallingSettings = CallingSettings()

    def unused(self) -> dict[str, str]:
        if self.signal.scaling == "pa":
            return {}
        return dict.fromkeys(("signal.mean", "signal.deviation"), "it needs signal.scaling=pa")
