"""QuartzNet (Kriman et al., arXiv 1910.10261), as Bonito's CTC models use it."""

import math
from typing import ClassVar, Literal, Self

import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from wavesmith.nn.encoders.base import EncoderSettings, FrameEncoder, LayerStack
from wavesmith.nn.frontends.base import InputKind
from wavesmith.nn.layers import NormedConv, OddWidth, TimeConv
from wavesmith.settings import Dropout, Section

_EPSILON = 1e-3


class BlockSettings(Section):
    filters: int = Field(ge=1, le=4096)
    """The block's output channels."""
    kernel: OddWidth
    """The width of each convolution."""
    repeat: int = Field(1, ge=1, le=32)
    """Convolutions in the block."""
    stride: int = Field(1, ge=1, le=16)
    """The stride of each convolution."""
    dilation: int = Field(1, ge=1, le=64)
    """The dilation of each convolution."""
    dropout: Dropout = 0.0
    """Dropout after each convolution."""
    residual: bool = False
    """Whether the input is added to the output."""
    separable: bool = False
    """Whether each convolution is split into a depthwise and a pointwise one."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.stride > 1 and (self.residual or self.separable or self.kernel == 1):
            raise ValueError("a block with a stride must be plain: not residual, not separable, and wider than 1")
        return self


class QuartzNetSettings(EncoderSettings):
    input_kinds: ClassVar[tuple[InputKind, ...]] = ("current",)
    kind: Literal["quartznet"] = "quartznet"
    """Blocks of separable convolutions. Other kinds have other keys."""
    activation: Literal["relu", "swish"] = "swish"
    """The activation function: relu or swish."""
    blocks: tuple[BlockSettings, ...] = Field(min_length=1, max_length=64)
    """As the [[block]] tables of Bonito's config.toml, with plain numbers for their lists."""

    @property
    def frame_stride(self) -> int:
        return math.prod(block.stride**block.repeat for block in self.blocks)

    @property
    def frame_size(self) -> int:
        return self.blocks[-1].filters

    def build(self, inputs: int) -> FrameEncoder:
        widths = [inputs, *(block.filters for block in self.blocks)]
        return LayerStack(*(Block(w, block, self.activation) for w, block in zip(widths, self.blocks, strict=False)))


class Block(nn.Module):
    def __init__(self, inputs: int, settings: BlockSettings, activation: str) -> None:
        super().__init__()
        self.dropout = settings.dropout
        self.activation = F.silu if activation == "swish" else F.relu
        self.repeats = nn.ModuleList(
            _convolution(settings.filters if index else inputs, settings) for index in range(settings.repeat)
        )
        self.residual = (
            NormedConv(TimeConv(inputs, settings.filters, bias=False), _EPSILON) if settings.residual else None
        )

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for index, repeat in enumerate(self.repeats, 1):
            y = repeat(y)
            if self.residual is not None and index == len(self.repeats):
                y = y.add_(self.residual(x))
            y = F.dropout(self.activation(y, inplace=not y.requires_grad), self.dropout, self.training)
        return y


def _convolution(inputs: int, settings: BlockSettings) -> nn.Module:
    width = settings.kernel
    dilation = settings.dilation
    outputs = settings.filters
    if not settings.separable:
        return NormedConv(
            TimeConv(inputs, outputs, width, dilation=dilation, stride=settings.stride, bias=False), _EPSILON
        )
    depthwise = TimeConv(inputs, inputs, width, dilation=dilation, groups=inputs, bias=False)
    return nn.Sequential(depthwise, NormedConv(TimeConv(inputs, outputs, bias=False), _EPSILON))
