"""The speaker task's settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from wavesmith.audio.effects import SPEED_STEPS
from wavesmith.data.augment import AugmentSettings
from wavesmith.engine.settings import EngineSettings
from wavesmith.nn.custom import CustomSettings
from wavesmith.nn.ecapa import EcapaSettings
from wavesmith.nn.frontend import MelSettings
from wavesmith.nn.ge2e import Ge2eSettings
from wavesmith.nn.pase import PaseSettings
from wavesmith.nn.tdnn import TdnnSettings
from wavesmith.nn.waveform import WaveformSettings, check_pairing
from wavesmith.settings import AUTO, Auto, Section


class DataSettings(Section):
    held_out_speakers: PositiveInt | Auto = AUTO
    """Speakers kept for validation when there is no --valid."""


class BatchSettings(Section):
    size: int | Auto = 32
    """Crops in one process's batch, before any augmented copies."""
    crop_seconds: Annotated[float, Field(ge=0.2, le=60)] | Auto = 3.0
    """The length of a crop. A shorter recording is repeated."""
    balance: float = Field(0.0, ge=0, le=1)
    """0 draws every second of audio equally often, and 1 every speaker."""
    speeds: tuple[float, ...] = Field((1.0,), min_length=1)
    """Playback speeds, in steps of 0.05. Each makes a new speaker of every speaker."""

    @property
    def seconds(self) -> float:
        return float(self.crop_seconds)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        steps = [speed * SPEED_STEPS for speed in self.speeds]
        if len(set(steps)) < len(steps) or any(abs(s - round(s)) > 1e-6 or not 10 <= s <= 40 for s in steps):
            raise ValueError("speeds must be different multiples of 0.05, from 0.5 to 2")
        if self.size != AUTO and self.size < max(2, len(self.speeds)):
            raise ValueError("size must be at least 2, and at least the number of speeds")
        return self


class SpeechSettings(Section):
    trim: bool = False
    """Raise quiet recordings to -30 dBFS and cut out their pauses, as GE2E does, in training and in use."""


class _Loss(Section):
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout on the encoder's output."""
    projection: NonNegativeInt = 0
    """The width of a layer between the encoder and the loss, used only in training. 0 is none."""


class MarginLoss(_Loss):
    kind: Literal["angular_margin"] = "angular_margin"
    """Softmax with an additive angular margin. The other kind is ge2e."""
    margin: float = Field(0.2, ge=0, le=1)
    """In radians."""
    margin_warmup: float = Field(0.0, ge=0, le=1)
    """The share of the budget over which the margin grows from 0."""
    scale: PositiveFloat = 30.0
    """Multiplies the cosines."""


class Ge2eLoss(_Loss):
    kind: Literal["ge2e"] = "ge2e"
    """Each crop against the centroids of the batch's speakers. The other kind is angular_margin."""
    variant: Literal["softmax", "contrast"] = "softmax"
    """softmax over all speakers, or contrast with the nearest."""
    crops: int = Field(4, ge=2)
    """Crops of each speaker. A batch holds batch.size / crops speakers, all equally likely."""


class PictureSettings(Section):
    speakers: int = Field(0, ge=0, le=20)
    """Each validation draws the embeddings of this many of its speakers, into projections/. 0 draws none."""


class BackendSettings(Section):
    method: Literal["none", "centre", "whiten", "lda"] = "centre"
    """The map from the encoder's output to the embedding: none, centre, whiten or lda.
    It is fitted to training audio at each validation."""
    crops: Annotated[int, Field(ge=16)] | Auto = 300
    """How many crops fit the map and make the cohort for score normalisation."""
    crop_seconds: float = Field(2.0, ge=0.2, le=60)
    """Their length."""
    shrinkage: PositiveFloat = 0.3
    """Added to each variance, as a share of the mean variance."""
    flatten: float = Field(0.0, ge=0, le=1)
    """For lda: how far to even out the directions' variances, so that a few strong ones do not rule the cosine."""
    dimensions: PositiveInt | None = None
    """How many directions whiten and lda keep. Unset keeps all."""


class TransferSettings(Section):
    freeze: tuple[Literal["encoder"], ...] = ()
    """With "encoder", the --init encoder keeps its weights."""


class SpeakerSettings(EngineSettings):
    data: DataSettings = DataSettings()
    batch: BatchSettings = BatchSettings()
    augment: AugmentSettings = AugmentSettings()
    speech: SpeechSettings = SpeechSettings()
    features: MelSettings | WaveformSettings = Field(MelSettings(), discriminator="kind")
    encoder: TdnnSettings | EcapaSettings | Ge2eSettings | PaseSettings | CustomSettings = Field(
        TdnnSettings(), discriminator="kind"
    )
    loss: MarginLoss | Ge2eLoss = Field(MarginLoss(), discriminator="kind")
    backend: BackendSettings = BackendSettings()
    pictures: PictureSettings = PictureSettings()
    transfer: TransferSettings = TransferSettings()

    @model_validator(mode="after")
    def _usable(self) -> Self:
        check_pairing(self.features.kind, self.encoder.kind)
        if self.augment.colour_db and isinstance(self.features, MelSettings) and not self.features.decibels:
            raise ValueError("augment.colour_db needs features in decibels")
        return self
