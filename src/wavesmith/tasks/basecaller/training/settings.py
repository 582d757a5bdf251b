"""The basecaller task's settings."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from wavesmith.engine.settings import EngineSettings, Optimiser
from wavesmith.settings import AUTO, Auto, Section
from wavesmith.tasks.basecaller.decoders.decoder import CallingSettings
from wavesmith.tasks.basecaller.networks.network import BasecallerNetworkSettings

_OF_THE_SIMULATOR = ("simulate.levels", "simulate.hint_weight")


class DataSettings(Section):
    chunks: PositiveInt | None = None
    """Train on only the first this many chunks."""
    validation_chunks: PositiveInt = 500
    """The most chunks that validate. Without validation/ or --valid, they are held out from the rest."""
    validation_share: float = Field(0.05, gt=0, le=0.5)
    """The largest share of the chunks that is held out, when there is no validation/ or --valid."""
    separate_reads: bool = True
    """Whether a validation read's other chunks are kept out of training. Without origin.tsv, reads are told apart by
    their scaling."""
    watch: str | None = None
    """A second training folder, such as one of another genome. Each validation measures it, and it decides nothing."""


class SimulateSettings(Section):
    share: Annotated[float, Field(ge=0, le=1)] | Auto = 0.0
    """The share of each batch that is synthetic, from a simulator fitted to the training chunks. auto gives it the
    part of the budget in which the real chunks would only be memorised."""
    hint_weight: NonNegativeFloat = 0.0
    """The starting weight of a second loss on synthetic chunks: naming the bases around the pore at each frame."""
    levels: str | None = None
    """A table of k-mer levels, perhaps gzipped, for the simulator to build on. Unset, it learns them all."""


class BasecallerOptimiser(Optimiser):
    name: Literal["adamw", "adam", "sgd", "muon", "auto"] = "adamw"  # type: ignore[assignment]
    """adamw, adam, sgd or muon. auto is muon for a level network that must learn anew, and otherwise adamw."""
    rate: PositiveFloat | Auto = 1e-3  # type: ignore[assignment]
    """The peak learning rate. auto is the lower, the better the --init model calls the training chunks."""


class BatchSettings(Section):
    size: PositiveInt | Auto = AUTO
    """Chunks in one process's batch."""


class CurrentAugmentSettings(Section):
    scale: NonNegativeFloat = 0.0
    """The deviation of a random factor on each chunk, as from an error in its read's scaling."""
    shift: NonNegativeFloat = 0.0
    """The deviation of a random offset on each chunk, as from an error in its read's scaling."""
    noise: NonNegativeFloat = 0.0
    """The largest deviation of added white noise."""
    stretch: float = Field(0.0, ge=0, le=0.5)
    """The most by which a batch is slowed or hastened, as a share of its length."""


class BasecallerSettings(BasecallerNetworkSettings, EngineSettings):
    optimiser: BasecallerOptimiser = BasecallerOptimiser()
    simulate: SimulateSettings = SimulateSettings()
    data: DataSettings = DataSettings()
    batch: BatchSettings = BatchSettings()
    augment: CurrentAugmentSettings = CurrentAugmentSettings()
    calling: CallingSettings = CallingSettings()

    def left_to_data(self) -> list[str]:
        given = self.signal.model_dump(exclude_defaults=True)
        return [f"signal.{key}" for key in type(self.signal).model_fields if key not in given]

    def unused(self) -> dict[str, str]:
        unused = dict.fromkeys(() if self.simulate.share else _OF_THE_SIMULATOR, "it needs a simulate.share above 0")
        if self.head.kind != "crf":
            unused["calling.stay_penalty"] = "it needs head.kind=crf"
        if self.signal.scaling == "pa":
            return unused
        return unused | dict.fromkeys(("signal.mean", "signal.deviation"), "it needs signal.scaling=pa")
