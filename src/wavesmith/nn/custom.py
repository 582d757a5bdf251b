"""A user's own encoder."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from wavesmith import plugins
from wavesmith.errors import WavesmithError
from wavesmith.nn.padding import frame_mask, masked
from wavesmith.nn.pooling import mean_and_deviation
from wavesmith.nn.tracing import exporting
from wavesmith.settings import Section


class CustomSettings(Section):
    kind: Literal["custom"] = "custom"
    """An encoder of your own. Other kinds have other keys."""
    name: str
    """The name under which it is registered."""
    size: int = Field(128, ge=1, le=8192)
    """The features in each frame that it puts out."""
    stride: int = Field(1, ge=1, le=1600)
    """It puts out one frame for this many that it reads."""
    options: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """Further keyword arguments for it."""

    @property
    def outputs(self) -> int:
        return 2 * self.size

    def build(self, inputs: int) -> "CustomEncoder":
        if self.name not in plugins.ENCODERS:
            raise WavesmithError(f"There is no encoder {self.name!r}. {plugins.how_to_register('encoder')}")
        return CustomEncoder(plugins.ENCODERS[self.name](inputs, self.size, **self.options), self)


class CustomEncoder(nn.Module):
    """Adds padding and pooling to a module that knows of neither."""

    def __init__(self, network: nn.Module, settings: CustomSettings) -> None:
        super().__init__()
        self.network, self.settings = network, settings
        self.output: nn.Module = nn.BatchNorm1d(settings.outputs)

    def frames(self, features: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        if lengths is not None and not self.training:  # alone, so that a clip's result never depends on its batch
            rows = [self.frames(row[None, :length])[0][0] for row, length in zip(features, lengths, strict=True)]
            return nn.utils.rnn.pad_sequence(rows, True), torch.tensor(list(map(len, rows)), device=lengths.device)
        x, size = self.network(masked(features, frame_mask(features, lengths))), self.settings.size
        if not exporting() and (x.ndim != 3 or x.shape[2] != size):
            raise WavesmithError(
                f"The encoder {self.settings.name} gave {tuple(x.shape)}, not (batch, frames, {size})."
            )
        return x, None if lengths is None else (lengths * x.shape[1] // features.shape[1]).clamp(min=1)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        x, frames = self.frames(features, lengths)
        return self.output(mean_and_deviation(x, frame_mask(x, frames), 1e-4))
