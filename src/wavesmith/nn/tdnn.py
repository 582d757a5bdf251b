"""A small residual time-delay network, shaped for speed."""

from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.layers import ChannelNorm, TimeConv, Unit
from wavesmith.nn.padding import frame_mask, masked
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
    patterns: int = Field(0, ge=0, le=256)
    """Channels of a first convolution over both time and frequency, which finds a shape at any pitch. 0 is none."""
    stride: int = Field(2, ge=1, le=4)
    """The first layer keeps one frame in this many."""

    @property
    def outputs(self) -> int:
        return 2 * int(self.pooled)

    def build(self, inputs: int) -> "Tdnn":
        return Tdnn(inputs, self)


class Patterns(nn.Module):
    """(batch, frames, bands) to (batch, frames / stride, outputs), by two convolutions that each halve the bands."""

    def __init__(self, bands: int, channels: int, stride: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, channels, (2 * stride + 1, 5), (stride, 2), (stride, 2), bias=False)
        self.second = nn.Conv2d(channels, channels, (1, 5), (1, 2), (0, 2), bias=False)
        self.norms = nn.ModuleList(ChannelNorm(channels) for _ in range(2))
        self.outputs = channels * ((bands + 3) // 4)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        x = masked(x, frame_mask(x, lengths))[:, :, :, None]
        for conv, norm in zip((self.first, self.second), self.norms, strict=True):
            x = norm(conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)).relu()
        return x.flatten(2)


class Tdnn(nn.Module):
    """(batch, frames, features) to pooled statistics, (batch, 2 * pooled)."""

    MIN_VARIANCE = 1e-4

    def __init__(self, inputs: int, settings: TdnnSettings) -> None:
        super().__init__()
        channels, pooled, self.stride = int(settings.channels), int(settings.pooled), settings.stride
        self.input_norm = ChannelNorm(inputs, affine=False)
        self.patterns = Patterns(inputs, settings.patterns, self.stride) if settings.patterns else None
        if self.patterns:
            self.stem = Unit(TimeConv(self.patterns.outputs, channels))
        else:
            self.stem = Unit(TimeConv(inputs, channels, 2 * self.stride + 1, stride=self.stride))
        self.blocks = nn.ModuleList(
            Unit(TimeConv(channels, channels, 3, dilation=2 ** (index % 4))) for index in range(int(settings.blocks))
        )
        self.expand = TimeConv(channels, pooled)
        self.output: nn.Module = nn.BatchNorm1d(2 * pooled)

    def frames(self, features: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        x = self.input_norm(features)
        x = self.stem(self.patterns(x, lengths)) if self.patterns else self.stem(x, lengths)
        lengths = None if lengths is None else (lengths - 1) // self.stride + 1
        for block in self.blocks:
            x = x + block(x, lengths)
        return self.expand(x).relu(), lengths

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        x, frames = self.frames(features, lengths)
        return self.output(mean_and_deviation(x, frame_mask(x, frames), self.MIN_VARIANCE))
