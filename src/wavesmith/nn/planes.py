"""Residual blocks that read a spectrogram as an image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.nn.layers import ChannelNorm
from wavesmith.nn.padding import frame_mask
from wavesmith.nn.tracing import constant, exporting

Stride = tuple[int, int]
"""Over time, and over bands."""
Planes = tuple[Tensor, Tensor | None]
"""(batch, channels, time, bands), stored with channels last, and each clip's count of frames if there is padding."""

_BOTTLENECK_EXPANSION = 4


def as_planes(features: Tensor) -> Tensor:
    """(batch, time, bands) to one plane."""
    return features[:, :, :, None].permute(0, 3, 1, 2)


def as_frames(planes: Tensor) -> Tensor:
    """To (batch, time, bands * channels)."""
    return planes.permute(0, 2, 3, 1).flatten(2)


def after_stride(lengths: Tensor | None, stride: int) -> Tensor | None:
    return None if lengths is None else (lengths - 1) // stride + 1


class PlaneConv(nn.Module):
    """A centred square convolution, then batch normalisation, which in eval mode is folded into the weights."""

    def __init__(self, inputs: int, outputs: int, width: int, stride: Stride = (1, 1)) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, width, stride, width // 2, bias=False)
        self.norm = ChannelNorm(outputs)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """`lengths` is that of the input, and is needed if the convolution is wider than a frame."""
        conv = self.conv
        if (mask := frame_mask(x.transpose(1, 2), lengths)) is not None:
            x = x * mask[:, None].to(x.dtype)
        stride = conv.stride
        if conv.kernel_size == (1, 1) and not exporting():  # oneDNN's gradient of a strided 1x1 can corrupt memory
            x = x[:, :, :: stride[0], :: stride[1]].contiguous(memory_format=torch.channels_last)
            stride = (1, 1)
        if self.norm.training:
            x = F.conv2d(x, conv.weight, None, stride, conv.padding)
            return self.norm(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        scale, shift = self.norm.as_line()
        weight = conv.weight * scale[:, None, None, None]
        if exporting():
            weight = constant(weight)
            shift = constant(shift)
        return F.conv2d(x, weight, shift, stride, conv.padding)


class ResidualBlock(nn.Module):
    """ResNet's basic block, or its bottleneck (He et al., arXiv 1512.03385)."""

    def __init__(self, inputs: int, width: int, stride: Stride, bottleneck: bool = False) -> None:
        super().__init__()
        self.stride = stride
        self.outputs = block_outputs(width, bottleneck)
        self.narrow = PlaneConv(inputs, width, 1) if bottleneck else None
        self.first = PlaneConv(width if bottleneck else inputs, width, 3, stride)
        self.last = PlaneConv(width, self.outputs, 1 if bottleneck else 3)
        changes_shape = stride != (1, 1) or inputs != self.outputs
        self.shortcut = PlaneConv(inputs, self.outputs, 1, stride) if changes_shape else nn.Identity()

    def forward(self, x: Tensor, lengths: Tensor | None) -> Planes:
        y = self.first(x if self.narrow is None else self.narrow(x).relu_(), lengths).relu_()
        lengths = after_stride(lengths, self.stride[0])
        y = self.last(y, lengths if self.narrow is None else None)
        return y.add_(self.shortcut(x)).relu_(), lengths


def block_outputs(width: int, bottleneck: bool) -> int:
    return width * _BOTTLENECK_EXPANSION if bottleneck else width
