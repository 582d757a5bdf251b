"""ECAPA-TDNN (Desplanques, Thienpondt and Demuynck, arXiv 2005.07143)."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames, Readout
from wavesmith.nn.layers import TdnnBlock, TimeConv
from wavesmith.nn.padding import frame_mask, masked_mean
from wavesmith.nn.pooling import AttentiveStatisticsPooling

_RES2_GROUPS = 8
_BOTTLENECK = 128

Dilation = Annotated[int, Field(ge=1, le=8)]


class EcapaSettings(AudioEncoderSettings):
    stored_as: ClassVar[Mapping[str, str]] = {
        "pooling.": "encoder.pool.",
        "projection.0.": "encoder.pool_norm.",
        "projection.1.": "encoder.output.",
    }
    kind: Literal["ecapa"] = "ecapa"
    """ECAPA-TDNN. Other kinds have other keys."""
    channels: int = Field(1024, ge=_RES2_GROUPS, le=4096, multiple_of=_RES2_GROUPS)
    """The width of each block. Pooling sees three times as many."""
    dilations: tuple[Dilation, Dilation, Dilation] = (2, 3, 4)
    """The dilation of each of the three blocks."""
    attention: int = Field(128, ge=1, le=4096)
    """The width of the pooling's attention."""
    embedding: int = Field(192, ge=2, le=4096)
    """The length of the output vector."""

    @property
    def frame_size(self) -> int:
        return len(self.dilations) * self.channels

    @property
    def frame_stride(self) -> int:
        return 1

    def build(self, inputs: int) -> FrameEncoder:
        return Ecapa(inputs, self)

    def build_readout(self) -> Readout:
        pooling = AttentiveStatisticsPooling(self.frame_size, self.attention)
        projection = nn.Sequential(nn.BatchNorm1d(2 * self.frame_size), TimeConv(2 * self.frame_size, self.embedding))
        return Readout(pooling, projection, self.embedding)


class Res2NetBlock(nn.Module):
    """Groups of channels in a chain, each seeing a wider context than the one before."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        width = channels // _RES2_GROUPS
        self.units = nn.ModuleList(
            TdnnBlock(TimeConv(width, width, 3, dilation=dilation, reflect=True)) for _ in range(_RES2_GROUPS - 1)
        )

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        first, *groups = x.chunk(_RES2_GROUPS, dim=2)
        outputs: list[Tensor] = []
        for unit, group in zip(self.units, groups, strict=True):
            outputs.append(unit(group + outputs[-1] if outputs else group, lengths))
        return torch.cat([first, *outputs], dim=2)


class SeRes2Block(nn.Module):
    """A TDNN block, Res2Net, another TDNN block, and squeeze-excitation as the `gate`."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.before = TdnnBlock(TimeConv(channels, channels))
        self.res2 = Res2NetBlock(channels, dilation)
        self.after = TdnnBlock(TimeConv(channels, channels))
        self.gate = nn.Sequential(
            TimeConv(channels, _BOTTLENECK), nn.ReLU(), TimeConv(_BOTTLENECK, channels), nn.Sigmoid()
        )

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        y = self.after(self.res2(self.before(x), lengths))
        return torch.addcmul(x, y, self.gate(masked_mean(y, frame_mask(y, lengths))))


class Ecapa(FrameEncoder):
    def __init__(self, inputs: int, settings: EcapaSettings) -> None:
        super().__init__()
        self.stem = TdnnBlock(TimeConv(inputs, settings.channels, 5, reflect=True))
        self.blocks = nn.ModuleList(SeRes2Block(settings.channels, dilation) for dilation in settings.dilations)
        self.aggregate = TdnnBlock(TimeConv(settings.frame_size, settings.frame_size))

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        x = self.stem(features, lengths)
        outputs = []
        for block in self.blocks:
            x = block(x, lengths)
            outputs.append(x)
        return self.aggregate(torch.cat(outputs, dim=2)), lengths  # multi-layer feature aggregation
