"""A small encoder of nanopore current, shaped to learn soon."""

from typing import Annotated, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.encoders.base import EncoderSettings, FrameEncoder, Frames
from wavesmith.nn.frontends.base import InputKind
from wavesmith.nn.layers import ChannelNorm, NormedConv, TimeConv
from wavesmith.settings import AUTO, Auto
from wavesmith.tasks.basecaller.networks import learning_lstm


class LevelNetSettings(EncoderSettings):
    input_kinds: ClassVar[tuple[InputKind, ...]] = ("current",)
    kind: Literal["levels"] = "levels"
    """Residual convolutions over a fine description of the current's level. Other kinds have other keys."""
    channels: Annotated[int, Field(ge=2, le=4096)] | Auto = AUTO
    """The width of each block."""
    blocks: Annotated[int, Field(ge=0, le=64)] | Auto = AUTO
    """The number of residual blocks."""
    lstms: int = Field(0, ge=0, le=16)
    """How many residual LSTM layers follow the convolutions, in alternating directions."""
    samples_a_frame: Annotated[int, Field(ge=1, le=32)] | Auto = AUTO
    """The samples of current in one frame. auto gives a base nearly two frames."""
    waves: int = Field(4, ge=0, le=16)
    """Each sample is also given as sines and cosines of this many periods, in which close levels differ more."""

    @property
    def frame_stride(self) -> int:
        return int(self.samples_a_frame)

    @property
    def frame_size(self) -> int:
        return int(self.channels)

    def build(self, inputs: int) -> FrameEncoder:
        return LevelNet(self)


class Block(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.conv = NormedConv(TimeConv(channels, channels, 3, dilation=dilation, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        return x + F.silu(self.conv(x))


class LstmBlock(nn.Module):
    """A base lasts from one sample to hundreds, which a state follows better than a fixed window does."""

    def __init__(self, channels: int, reverse: bool) -> None:
        super().__init__()
        self.reverse = reverse
        self.norm = ChannelNorm(channels)
        self.lstm = nn.LSTM(channels, channels, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        if learning_lstm.suits(self.lstm, x):
            return x + learning_lstm.run(self.lstm, normed, self.reverse)
        return x + (self.lstm(normed.flip(1))[0].flip(1) if self.reverse else self.lstm(normed)[0])


class LevelNet(FrameEncoder):
    frequencies: Tensor

    def __init__(self, settings: LevelNetSettings) -> None:
        super().__init__()
        channels = settings.frame_size
        stride = settings.frame_stride
        self.register_buffer("frequencies", torch.arange(1.0, settings.waves + 1), persistent=False)
        self.stem = NormedConv(TimeConv(1 + 2 * settings.waves, channels, 2 * stride + 1, stride=stride, bias=False))
        self.blocks = nn.Sequential(*(Block(channels, 2 ** (index % 3)) for index in range(int(settings.blocks))))
        self.blocks.extend(LstmBlock(channels, reverse=index % 2 == 0) for index in range(settings.lstms))

    def forward(self, signal: Tensor, lengths: Tensor | None = None) -> Frames:
        angles = signal * self.frequencies
        return self.blocks(F.silu(self.stem(torch.cat([signal, angles.sin(), angles.cos()], 2)))), None
