"""A user's own encoder."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from wavesmith import plugins
from wavesmith.errors import WavesmithError
from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames
from wavesmith.nn.frontends.base import InputKind
from wavesmith.nn.padding import frame_mask, masked
from wavesmith.nn.tracing import exporting


class CustomSettings(AudioEncoderSettings):
    input_kinds: ClassVar[tuple[InputKind, ...]] = ("spectrum", "waveform")
    kind: Literal["custom"] = "custom"
    """An encoder of your own. Other kinds have other keys."""
    name: str
    """The name that was given to register_encoder."""
    size: int = Field(128, ge=1, le=8192)
    """The features in each frame that the encoder puts out."""
    stride: int = Field(1, ge=1, le=1600)
    """The encoder puts out one frame for this many that it reads."""
    options: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """Further keyword arguments for the function that builds the encoder."""

    @property
    def frame_size(self) -> int:
        return self.size

    @property
    def frame_stride(self) -> int:
        return self.stride

    def build(self, inputs: int) -> "CustomEncoder":
        if self.name not in plugins.ENCODERS:
            raise WavesmithError(f"There is no encoder {self.name!r}. {plugins.how_to_register('encoder')}")
        return CustomEncoder(plugins.ENCODERS[self.name](inputs, self.size, **self.options), self)


class CustomEncoder(FrameEncoder):
    """Adds padding to a module that knows nothing of it."""

    def __init__(self, network: nn.Module, settings: CustomSettings) -> None:
        super().__init__()
        self.network = network
        self.settings = settings

    def output_layers(self) -> list[nn.Module]:
        """A user's module cannot declare them, so it names them `head`."""
        return [layer for name, layer in self.network.named_modules() if name.rpartition(".")[2] == "head"]

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        if lengths is not None and not self.training:  # alone, so that a clip's result never depends on its batch
            rows = [self(row[None, :length])[0][0] for row, length in zip(features, lengths, strict=True)]
            return nn.utils.rnn.pad_sequence(rows, True), torch.tensor(list(map(len, rows)), device=lengths.device)
        x = self.network(masked(features, frame_mask(features, lengths)))
        size = self.settings.size
        if not exporting() and (x.ndim != 3 or x.shape[2] != size):
            raise WavesmithError(
                f"The encoder {self.settings.name} gave {tuple(x.shape)}, not (batch, frames, {size})."
            )
        return x, None if lengths is None else (lengths * x.shape[1] // features.shape[1]).clamp(min=1)
