"""The settings of every task that trains an audio network on augmented crops."""

from typing import Literal, Self

from pydantic import NonNegativeInt, model_validator

from wavesmith.augment.settings import AugmentSettings
from wavesmith.engine.settings import EngineSettings
from wavesmith.errors import WavesmithError
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.settings import AUTO, Auto, Section


class TransferSettings(Section):
    freeze: tuple[Literal["encoder", "convolutions", "recurrent"], ...] = ()
    """What keeps its --init weights: the encoder, or deepspeech2's convolutions or recurrent layers, whose
    batch-norm still learns."""
    top_layers: NonNegativeInt | Auto | None = None
    """Only this many of a released encoder's last layers learn. auto is half of them. Unset lets all of it learn."""


class AudioTaskSettings(FrameNetworkSettings, EngineSettings):
    augment: AugmentSettings = AugmentSettings()
    transfer: TransferSettings = TransferSettings()

    def unused(self) -> dict[str, str]:
        unused = self.augment.unused(self.features)
        if "encoder" in self.transfer.freeze:
            unused["transfer.top_layers"] = "the encoder is frozen"
        return unused

    def refuse_freezing(self) -> None:
        """For a run with no --init."""
        for key, value in self.transfer:
            if value not in ((), None):
                raise WavesmithError(f"transfer.{key} would freeze random weights. Name a model with --init.")

    @property
    def tuned_layers(self) -> int | None:
        """None if the whole encoder learns."""
        if "encoder" in self.transfer.freeze or not self.encoder.is_trainable:
            return 0
        if self.transfer.top_layers == AUTO:
            return max(1, self.encoder.layer_count // 2) if self.encoder.layer_count else None
        return self.transfer.top_layers

    @model_validator(mode="after")
    def _frozen_parts_exist(self) -> Self:
        if unknown := set(self.transfer.freeze) - {"encoder", *self.encoder.part_names}:
            raise ValueError(f"transfer.freeze: {self.encoder.kind} has no {min(unknown)}. Use optimiser.groups")
        if isinstance(self.transfer.top_layers, int) and self.transfer.top_layers > self.encoder.layer_count:
            raise ValueError(f"transfer.top_layers: {self.encoder.kind} has {self.encoder.layer_count} to count from")
        return self
