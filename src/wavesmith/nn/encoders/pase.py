"""The PASE and PASE+ waveform encoder (arXiv 1904.03416, 2001.09239)."""

import math
from typing import Annotated, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames, Readout
from wavesmith.nn.frontends.base import InputKind
from wavesmith.nn.layers import ChannelNorm, ChannelPrelu, TimeConv
from wavesmith.nn.padding import reflect_past_end, reverse_in_time
from wavesmith.nn.pooling import StatisticsPooling
from wavesmith.nn.tracing import constant, exporting
from wavesmith.settings import Size

_LOWEST_HZ = _NARROWEST_HZ = 50
_EXPORTED_MEMORY = 2**16
"""Frames that an exported QRNN can look back."""


class PaseSettings(AudioEncoderSettings):
    input_kinds: ClassVar[tuple[InputKind, ...]] = ("waveform",)
    sample_rate: ClassVar[int | None] = SAMPLE_RATE
    kind: Literal["pase"] = "pase"
    """SincNet and strided convolutions over the waveform. Other kinds have other keys."""
    widths: tuple[Size, ...] = Field((251, 20, 11, 11, 11, 11, 11, 11), min_length=2, max_length=32)
    """The kernel size of each block. The first block is the bank of band-pass filters."""
    strides: tuple[Annotated[int, Field(ge=1, le=32)], ...] = (1, 10, 2, 1, 2, 1, 2, 2)
    """Each block's stride."""
    channels: tuple[Size, ...] = (64, 64, 128, 128, 256, 256, 512, 512)
    """Each block's channels."""
    size: Size = 256
    """The features in a frame."""
    skips: bool = True
    """Whether every block also feeds the output directly."""
    recurrent: Literal["none", "qrnn", "lstm", "gru"] = "qrnn"
    """What follows the convolutions: none, qrnn, or a bidirectional lstm or gru."""
    recurrent_size: int = Field(512, ge=2, le=4096, multiple_of=2)
    """The width of the recurrent layers, both directions together."""
    recurrent_layers: int = Field(1, ge=1, le=8)
    """The number of recurrent layers."""
    normalise: bool = True
    """Whether a batch normalisation without scale or shift comes last."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not len(self.widths) == len(self.strides) == len(self.channels):
            raise ValueError("widths, strides and channels need one entry for each block")
        if self.widths[0] % 2 == 0 or min(self.widths) < 2:
            raise ValueError("the first width must be odd, and each at least 2")
        return self

    @property
    def frame_stride(self) -> int:
        return math.prod(self.strides)

    @property
    def frame_size(self) -> int:
        return self.size

    def build(self, inputs: int) -> "Pase":
        return Pase(self)

    def build_readout(self) -> Readout:
        return Readout(StatisticsPooling(), nn.BatchNorm1d(2 * self.size, affine=False), 2 * self.size)


class SincFilters(nn.Module):
    """Band-pass filters whose edges are learned (SincNet, arXiv 1808.00158)."""

    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.width = width
        self.stride = stride
        low, high = (math.log1p(hertz / 700) for hertz in (30, SAMPLE_RATE / 2 - _LOWEST_HZ - _NARROWEST_HZ))
        edges = 700 * torch.linspace(low, high, channels + 1).expm1()
        self.low = nn.Parameter(edges[:-1].clone())
        self.band = nn.Parameter(edges.diff())

    def taps(self) -> Tensor:
        half = self.width // 2
        device = self.low.device
        low = _LOWEST_HZ + self.low.abs()[:, None]
        high = (low + _NARROWEST_HZ + self.band.abs()[:, None]).clamp(_LOWEST_HZ, SAMPLE_RATE / 2)
        angles = torch.arange(-half, 0, device=device) * (2 * math.pi / SAMPLE_RATE)
        places = torch.linspace(0, self.width / 2 - 1, half, device=device)
        window = 0.54 - 0.46 * (places * (2 * math.pi / self.width)).cos()
        left = ((high * angles).sin() - (low * angles).sin()) * window / (angles * (high - low))
        return torch.cat([left, torch.ones_like(low), left.flip(1)], 1)

    def forward(self, x: Tensor) -> Tensor:
        if exporting():
            return F.conv1d(x.transpose(1, 2), constant(self.taps()[:, None]), stride=self.stride).transpose(1, 2)
        # As one product, since convolution libraries have no fast path for a single input channel.
        return F.linear(x[:, :, 0].unfold(1, self.width, self.stride), self.taps())


class UnpaddedConv(nn.Conv1d):
    def forward(self, x: Tensor) -> Tensor:
        (width,) = self.kernel_size
        (stride,) = self.stride
        assert self.bias is not None
        if exporting():
            taps = torch.cat([x[:, tap : tap - width + 1 or None : stride] for tap in range(width)], 2)
            return taps @ constant(self.weight.permute(2, 1, 0).flatten(0, 1)) + constant(self.bias)
        y = F.conv2d(x[:, None].permute(0, 3, 1, 2), self.weight[:, :, None], self.bias, (1, stride))
        return y.permute(0, 2, 3, 1).squeeze(1)


class Block(nn.Module):
    def __init__(self, conv: nn.Module, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv = conv
        self.norm = ChannelNorm(channels)
        self.act = ChannelPrelu(channels, init=0.0)
        self.left = width // 2 - (stride > 1 or width % 2 == 0)
        self.right = width // 2

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        x = torch.cat([x[:, 1 : self.left + 1].flip(1), x, x[:, -self.right - 1 : -1].flip(1)], 1)
        x = x if lengths is None else reflect_past_end(x, lengths + self.left, self.right)
        return self.act(self.norm(self.conv(x)))


class Qrnn(nn.Module):
    """A quasi-recurrent layer (arXiv 1611.01576) with a window of two frames."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.gates = TimeConv(2 * inputs, 3 * outputs)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        candidate, update, reveal = self.gates(torch.cat([x, F.pad(x, (0, 0, 1, 0))[:, :-1]], 2)).chunk(3, 2)
        update = update.to(self.gates.weight.dtype).sigmoid()
        return reveal.sigmoid() * linear_recurrence(1 - update, update * candidate.tanh())


def linear_recurrence(kept: Tensor, added: Tensor) -> Tensor:
    """state[t] = kept[t] * state[t - 1] + added[t], in a logarithmic number of steps."""
    reach = 1
    frames = _EXPORTED_MEMORY if exporting() else added.shape[1]
    while reach < frames:
        added = torch.cat([added[:, :reach], added[:, reach:] + kept[:, reach:] * added[:, :-reach]], 1)
        kept = torch.cat([kept[:, :reach], kept[:, reach:] * kept[:, :-reach]], 1)
        reach *= 2
    return added


class BidirectionalRnn(nn.Module):
    def __init__(self, cell: str, inputs: int, outputs: int) -> None:
        super().__init__()
        kind = nn.LSTM if cell == "lstm" else nn.GRU
        self.forwards, self.backwards = (kind(inputs, outputs // 2, batch_first=True) for _ in range(2))

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        backwards = reverse_in_time(self.backwards(reverse_in_time(x, lengths))[0], lengths)
        return torch.cat([self.forwards(x)[0], backwards], 2)


class Pase(FrameEncoder):
    def __init__(self, settings: PaseSettings) -> None:
        super().__init__()
        self.strides = settings.strides
        self.stride = settings.frame_stride
        self.blocks = nn.ModuleList()
        inputs = 0
        for channels, width, stride in zip(settings.channels, settings.widths, settings.strides, strict=True):
            conv = UnpaddedConv(inputs, channels, width, stride) if inputs else SincFilters(channels, width, stride)
            self.blocks.append(Block(conv, channels, width, stride))
            inputs = channels
        self.recurrent = nn.ModuleList()
        cell = settings.recurrent
        hidden = settings.recurrent_size
        for _ in range(0 if cell == "none" else settings.recurrent_layers):
            self.recurrent.append(Qrnn(inputs, hidden) if cell == "qrnn" else BidirectionalRnn(cell, inputs, hidden))
            inputs = hidden
        self.project = TimeConv(inputs, settings.size)
        skipped = settings.channels[:-1] if settings.skips else ()
        self.skips = nn.ModuleList(TimeConv(channels, settings.size, bias=False) for channels in skipped)
        self.norm = ChannelNorm(settings.size, affine=False) if settings.normalise else nn.Identity()

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Frames:
        """Samples after the last whole frame are left out."""
        x = x[:, : x.shape[1] // self.stride * self.stride]
        span = self.stride
        frames = None if lengths is None else lengths // span
        skipped = []
        for index, (block, stride) in enumerate(zip(self.blocks, self.strides, strict=True)):
            x = block(x, None if frames is None else frames * span)
            span = span // stride
            if index < len(self.skips):  # averaging before the projection gives the same, at a fraction of the cost
                skipped.append(self.skips[index](x.reshape(x.shape[0], -1, span, x.shape[2]).sum(2) / span))
        for layer in self.recurrent:
            x = layer(x, frames)
        return self.norm(sum(skipped, self.project(x))), frames
