"""A convolution with reflected ends as one matrix product, for training on a CPU.

oneDNN's gradients of narrow convolutions are slower than the same products, and autograd's gradient of the
reflection writes the whole tensor three times.
"""

from typing import Any

import torch
from torch import Tensor


class _ReflectedTaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, width: int, dilation: int) -> Tensor:
        count, frames, channels = x.shape
        ctx.dilation = dilation
        ctx.width = width
        offsets = dilation * (torch.arange(width) - width // 2)
        last = frames - 1
        sources = last - (last - (torch.arange(frames)[:, None] + offsets).abs()).abs()
        rows = frames * torch.arange(count)[:, None] + sources.flatten()
        return x.reshape(-1, channels).index_select(0, rows.flatten()).view(count, frames, width * channels)

    @staticmethod
    def backward(ctx: Any, by_taps: Tensor) -> tuple[Tensor, None, None]:
        taps = by_taps.chunk(ctx.width, 2)
        middle = ctx.width // 2
        by_x = taps[middle].clone(memory_format=torch.contiguous_format)
        for step in range(1, middle + 1):
            shift = step * ctx.dilation
            earlier = taps[middle - step]
            later = taps[middle + step]
            by_x[:, :-shift].add_(earlier[:, shift:])
            by_x[:, shift:].add_(later[:, :-shift])
            by_x[:, 1 : shift + 1].add_(earlier[:, :shift].flip(1))
            by_x[:, -shift - 1 : -1].add_(later[:, -shift:].flip(1))
        return by_x, None, None


def reflected_taps(x: Tensor, width: int, dilation: int) -> Tensor:
    """(batch, time, channels) to (batch, time, width * channels): the frames that each output reads, side by side."""
    return _ReflectedTaps.apply(x, width, dilation)
