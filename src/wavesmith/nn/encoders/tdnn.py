"""A small residual time-delay network, shaped for speed."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames
from wavesmith.nn.layers import ChannelNorm, TdnnBlock, TimeConv
from wavesmith.nn.padding import frame_mask, masked
from wavesmith.nn.tracing import exporting
from wavesmith.settings import AUTO, Auto

Width = Annotated[int, Field(ge=2, le=4096)]
_LEAST_FAST_CHANNELS = 16
"""With fewer, oneDNN's gradient of a strided convolution is slow."""


class TdnnSettings(AudioEncoderSettings):
    kind: Literal["tdnn"] = "tdnn"
    """A small residual network over time. Other kinds have other keys."""
    channels: Width | Auto = AUTO
    """The width of each block."""
    blocks: Annotated[int, Field(ge=0, le=32)] | Auto = AUTO
    """Residual blocks, with dilations of 1, 2, 4, 8, 1 and so on."""
    pooled: Width | Auto = AUTO
    """The channels whose mean and deviation over time describe a clip."""
    patterns: int = Field(0, ge=0, le=256)
    """Conv2d subsampling: channels of a first convolution over both time and frequency, which finds a shape at any
    pitch. 0 is none."""
    stride: int = Field(2, ge=1, le=4)
    """The first layer keeps one frame in this many."""

    @property
    def frame_size(self) -> int:
        return int(self.pooled)

    @property
    def frame_stride(self) -> int:
        return self.stride

    def build(self, inputs: int) -> "Tdnn":
        return Tdnn(inputs, self)


class Conv2dSubsampling(nn.Module):
    """(batch, frames, bands) to (batch, frames / stride, outputs), by two convolutions that each halve the bands."""

    def __init__(self, bands: int, channels: int, stride: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, channels, (2 * stride + 1, 5), (stride, 2), (stride, 2), bias=False)
        self.second = nn.Conv2d(channels, channels, (1, 5), (1, 2), (0, 2), bias=False)
        self.norms = nn.ModuleList(ChannelNorm(channels) for _ in range(2))
        self.outputs = channels * ((bands + 3) // 4)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        x = masked(x, frame_mask(x, lengths))[:, :, :, None]
        x = self.norms[0](_channels_last(self.first, x)).relu()
        if self.training and x.is_cpu and x.shape[3] < _LEAST_FAST_CHANNELS:
            x = self._second_over_pairs(x)
        else:
            x = _channels_last(self.second, x)
        return self.norms[1](x).relu().flatten(2)

    def _second_over_pairs(self, x: Tensor) -> Tensor:
        """The same sums with no stride: each pair of bands is one band of twice the channels."""
        if x.shape[2] % 2:
            x = F.pad(x, (0, 0, 0, 1))
        weight = F.pad(self.second.weight, (0, 1)).unflatten(3, (3, 2)).movedim(4, 1).flatten(1, 2)
        return _channels_last(partial(F.conv2d, weight=weight, padding=(0, 1)), x.unflatten(2, (-1, 2)).flatten(3))


def _channels_last(convolution: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return convolution(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Tdnn(FrameEncoder):
    def __init__(self, inputs: int, settings: TdnnSettings) -> None:
        super().__init__()
        channels = int(settings.channels)
        pooled = int(settings.pooled)
        self.stride = settings.stride
        self.input_norm = ChannelNorm(inputs, affine=False)
        self.patterns = Conv2dSubsampling(inputs, settings.patterns, self.stride) if settings.patterns else None
        if self.patterns:
            self.stem = TdnnBlock(TimeConv(self.patterns.outputs, channels))
        else:
            self.stem = TdnnBlock(TimeConv(inputs, channels, 2 * self.stride + 1, stride=self.stride))
        self.blocks = nn.ModuleList(
            TdnnBlock(TimeConv(channels, channels, 3, dilation=2 ** (index % 4)))
            for index in range(int(settings.blocks))
        )
        self.expand = TimeConv(channels, pooled)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        x = self.input_norm(features)
        x = self.stem(self.patterns(x, lengths)) if self.patterns else self.stem(x, lengths)
        lengths = None if lengths is None else (lengths - 1) // self.stride + 1
        for block in self.blocks:
            x = x + block(x, lengths)
        if exporting():
            return self.expand(x).relu(), lengths
        # On rows the product is no view, so autograd lets the ReLU overwrite it without a copy.
        return self.expand(x.flatten(0, 1)).relu_().unflatten(0, x.shape[:2]), lengths
