"""The speaker task's settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from wavesmith.augment.effects import SPEED_STEPS
from wavesmith.data.recording import Part, ReadOptions
from wavesmith.data.settings import LabelledDataSettings
from wavesmith.settings import AUTO, Auto, Dropout, Section
from wavesmith.tasks.common.clip_recipe import ClipTaskSettings
from wavesmith.tasks.speaker.network import SpeakerNetworkSettings
from wavesmith.tasks.speaker.split import for_speakers


class DataSettings(LabelledDataSettings):
    held_out_speakers: PositiveInt | Auto = AUTO
    """Speakers kept for validation when there is no --valid."""

    def read_options(self, part: Part) -> ReadOptions:
        return for_speakers(super().read_options(part))


class BatchSettings(Section):
    size: int | Auto = 32
    """Crops in one process's batch, before any augmented copies."""
    crop_seconds: Annotated[float, Field(ge=0.2, le=60)] | Auto = 3.0
    """The length of a crop. A shorter recording is repeated."""
    balance: float = Field(0.0, ge=0, le=1)
    """How speakers are drawn: 0 takes every second of audio equally often, and 1 every speaker."""
    speeds: tuple[float, ...] = Field((1.0,), min_length=1)
    """Speed perturbation: playback speeds, in steps of 0.05. Each makes a new speaker of every speaker."""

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
    dropout: Dropout = 0.0
    """Dropout on the encoder's output."""
    projection: NonNegativeInt = 0
    """The width of a layer between the encoder and the loss, used only in training. 0 is none."""


class AamSoftmaxSettings(_Loss):
    kind: Literal["angular_margin"] = "angular_margin"
    """AAM-softmax (ArcFace): softmax with an additive angular margin. The other kind is ge2e."""
    margin: float = Field(0.2, ge=0, le=1)
    """The angle, in radians, that is added between an embedding and its own speaker's class."""
    margin_warmup: float = Field(0.0, ge=0, le=1)
    """The share of the budget over which the margin grows from 0."""
    scale: PositiveFloat = 30.0
    """Multiplies the cosines, before the softmax."""


class Ge2eLossSettings(_Loss):
    kind: Literal["ge2e"] = "ge2e"
    """The GE2E loss: each crop against the centroids of the batch's speakers. The other kind is angular_margin."""
    variant: Literal["softmax", "contrast"] = "softmax"
    """softmax compares a crop with all speakers, and contrast with the nearest other one."""
    crops: int = Field(4, ge=2)
    """Crops of each speaker. A batch holds batch.size / crops speakers, all equally likely."""


class PictureSettings(Section):
    speakers: int = Field(0, ge=0, le=20)
    """Each validation draws the embeddings of this many of its speakers, into projections/. 0 draws none."""


class SpeakerSettings(SpeakerNetworkSettings, ClipTaskSettings):
    data: DataSettings = DataSettings()
    batch: BatchSettings = BatchSettings()
    speech: SpeechSettings = SpeechSettings()
    loss: AamSoftmaxSettings | Ge2eLossSettings = Field(AamSoftmaxSettings(), discriminator="kind")
    pictures: PictureSettings = PictureSettings()

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        if isinstance(self.loss, Ge2eLossSettings):
            unused["batch.balance"] = "the GE2E loss draws every speaker equally often"
        if self.backend.method in ("none", "centre"):
            keys = ("backend.dimensions", "backend.shrinkage", "backend.flatten")
            unused |= dict.fromkeys(keys, "it needs backend.method whiten or lda")
        if not self.compensation.enabled:
            unused["compensation"] = "it needs --preset released"
        return unused
