"""The GE2E speaker encoder (Wan et al., arXiv 1710.10467)."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames, Readout
from wavesmith.nn.partials import PartialUtterances
from wavesmith.nn.pooling import LastFramePooling

_FORGET_BIAS = 2.0


class Ge2eSettings(AudioEncoderSettings):
    stored_as: ClassVar[Mapping[str, str]] = {"projection.linear.": "encoder.linear."}
    kind: Literal["ge2e"] = "ge2e"
    """Stacked LSTMs, read out at their last frame. Other kinds have other keys."""
    hidden: int = Field(256, ge=1, le=4096)
    """The width of each layer."""
    layers: int = Field(3, ge=1, le=16)
    """The number of LSTM layers."""
    embedding: int = Field(256, ge=2, le=4096)
    """The length of the output vector."""
    window: int = Field(160, ge=0, le=10_000)
    """A clip's embedding is the mean over windows of this many frames. 0 reads the clip whole."""
    window_step: int = Field(80, ge=10)
    """Frames from one window to the next."""

    @property
    def frame_size(self) -> int:
        return self.hidden

    @property
    def frame_stride(self) -> int:
        return 1

    def build(self, inputs: int) -> FrameEncoder:
        return Ge2e(inputs, self)

    def build_readout(self) -> Readout:
        partials = PartialUtterances(self.window, self.window_step) if self.window else None
        return Readout(LastFramePooling(), DVector(self.hidden, self.embedding), self.embedding, partials)


class Ge2e(FrameEncoder):
    def __init__(self, inputs: int, settings: Ge2eSettings) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, settings.hidden, settings.layers)
        self._initialise()

    @torch.no_grad()
    def _initialise(self) -> None:
        """Mel powers are tiny. Under torch's own start the biases drown them, and all embeddings are equal."""
        for name, parameter in self.lstm.named_parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)
            else:
                parameter.zero_()
            if name.startswith("bias_ih"):
                parameter.chunk(4)[1].fill_(_FORGET_BIAS)
        self.lstm.get_parameter("weight_ih_l0").normal_()

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        return self.lstm(features.transpose(0, 1))[0].transpose(0, 1), lengths


class DVector(nn.Module):
    """To non-negative unit vectors."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, size)
        nn.init.zeros_(self.linear.bias)

    def forward(self, pooled: Tensor) -> Tensor:
        return F.normalize(self.linear(pooled).relu().to(self.linear.weight.dtype))
