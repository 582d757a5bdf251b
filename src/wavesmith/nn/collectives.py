"""Joining the batches of all processes, for losses whose negatives are the batch."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class _Gathered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, local: Tensor) -> Tensor:
        parts = [torch.empty_like(local) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, local.contiguous())
        return torch.cat(parts, -2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        total = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total.chunk(dist.get_world_size(), -2)[dist.get_rank()]


def gathered(local: Tensor) -> tuple[Tensor, int]:
    """Every process's rows, (..., rows, size), and where this one's begin. Gradients flow back to all of them."""
    if not dist.is_initialized():
        return local, 0
    return _Gathered.apply(local), dist.get_rank() * local.shape[-2]


def mean_over_processes(value: Tensor) -> Tensor:
    """Without gradients."""
    total = value.detach().clone()
    if dist.is_initialized():
        dist.all_reduce(total)
        total /= dist.get_world_size()
    return total
