"""A small residual time-delay network, shaped for speed."""

from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.layers import ChannelNorm, TimeConv, Unit
from wavesmith.nn.padding import frame_mask
from wavesmith.nn.pooling import mean_and_deviation
from wavesmith.settings import AUTO, Auto, Section

Width = Annotated[int, Field(ge=2, le=4096)]


class TdnnSettings(Section):
    kind: Literal["tdnn"] = "tdnn"
    """A small residual network over time. Other kinds have other keys."""
    channels: Width | Auto = AUTO
    """The width of each block."""
    blocks: Annotated[int, Field(ge=0, le=32)] | Auto = AUTO
    """Residual blocks, with dilations of 1, 2, 4, 8, 1 and so on."""
    pooled: Width | Auto = AUTO
    """The channels whose mean and deviation over time describe a clip."""
    stride: int = Field(2, ge=1, le=4)
    """The first layer keeps one frame in this many."""

    @property
    def outputs(self) -> int:
        return 2 * int(self.pooled)

    def build(self, inputs: int) -> nn.Module:
        return Tdnn(inputs, self)


class Tdnn(nn.Module):
    """(batch, frames, features) to pooled statistics, (batch, 2 * pooled)."""

    MIN_VARIANCE = 1e-4

    def __init__(self, inputs: int, settings: TdnnSettings) -> None:
        super().__init__()
        channels, pooled, self.stride = int(settings.channels), int(settings.pooled), settings.stride
        self.input_norm = ChannelNorm(inputs, affine=False)
        self.stem = Unit(TimeConv(inputs, channels, 2 * self.stride + 1, stride=self.stride))
        self.blocks = nn.ModuleList(
            Unit(TimeConv(channels, channels, 3, dilation=2 ** (index % 4))) for index in range(int(settings.blocks))
        )
        self.expand = TimeConv(channels, pooled)
        self.output = nn.BatchNorm1d(2 * pooled)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        x = self.stem(self.input_norm(features), lengths)
        lengths = None if lengths is None else (lengths - 1) // self.stride + 1
        for block in self.blocks:
            x = x + block(x, lengths)
        return self.output(mean_and_deviation(self.expand(x).relu(), frame_mask(x, lengths), self.MIN_VARIANCE))
