"""ECAPA-TDNN (Desplanques, Thienpondt and Demuynck, arXiv 2005.07143)."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.layers import TimeConv, Unit
from wavesmith.nn.padding import frame_mask, masked_mean
from wavesmith.nn.pooling import AttentiveStatistics
from wavesmith.settings import Section

_RES2_GROUPS = 8
_BOTTLENECK = 128

Dilation = Annotated[int, Field(ge=1, le=8)]


class EcapaSettings(Section):
    kind: Literal["ecapa"] = "ecapa"
    """ECAPA-TDNN. Other kinds have other keys."""
    channels: int = Field(1024, ge=_RES2_GROUPS, le=4096, multiple_of=_RES2_GROUPS)
    """The width of each block. Pooling sees three times as many."""
    dilations: tuple[Dilation, Dilation, Dilation] = (2, 3, 4)
    """Those of the three blocks."""
    attention: int = Field(128, ge=1, le=4096)
    """The width of the pooling's attention."""
    embedding: int = Field(192, ge=2, le=4096)
    """The length of the output vector."""

    @property
    def outputs(self) -> int:
        return self.embedding

    def build(self, inputs: int) -> nn.Module:
        return Ecapa(inputs, self)


class Res2(nn.Module):
    """Groups of channels in a chain, each seeing a wider context than the one before."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        width = channels // _RES2_GROUPS
        self.units = nn.ModuleList(
            Unit(TimeConv(width, width, 3, dilation=dilation, reflect=True)) for _ in range(_RES2_GROUPS - 1)
        )

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        first, *groups = x.chunk(_RES2_GROUPS, dim=2)
        outputs: list[Tensor] = []
        for unit, group in zip(self.units, groups, strict=True):
            outputs.append(unit(group + outputs[-1] if outputs else group, lengths))
        return torch.cat([first, *outputs], dim=2)


class SeRes2Block(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.before = Unit(TimeConv(channels, channels))
        self.res2 = Res2(channels, dilation)
        self.after = Unit(TimeConv(channels, channels))
        self.gate = nn.Sequential(
            TimeConv(channels, _BOTTLENECK), nn.ReLU(), TimeConv(_BOTTLENECK, channels), nn.Sigmoid()
        )

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        y = self.after(self.res2(self.before(x), lengths))
        return torch.addcmul(x, y, self.gate(masked_mean(y, frame_mask(y, lengths))))


class Ecapa(nn.Module):
    """(batch, frames, features) to (batch, embedding)."""

    def __init__(self, inputs: int, settings: EcapaSettings) -> None:
        super().__init__()
        channels, joined = settings.channels, len(settings.dilations) * settings.channels
        self.stem = Unit(TimeConv(inputs, channels, 5, reflect=True))
        self.blocks = nn.ModuleList(SeRes2Block(channels, dilation) for dilation in settings.dilations)
        self.aggregate = Unit(TimeConv(joined, joined))
        self.pool = AttentiveStatistics(joined, settings.attention)
        self.pool_norm = nn.BatchNorm1d(2 * joined)
        self.output = TimeConv(2 * joined, settings.embedding)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        x, outputs = self.stem(features, lengths), []
        for block in self.blocks:
            x = block(x, lengths)
            outputs.append(x)
        x = self.aggregate(torch.cat(outputs, dim=2))
        return self.output(self.pool_norm(self.pool(x, frame_mask(x, lengths))))
