"""The generalised end-to-end loss (Wan et al., arXiv 1710.10467): each embedding against every speaker's centroid."""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

_GRADIENT_SCALE = 0.01


class _Gathered(torch.autograd.Function):
    """Every process's speakers, joined in rank order. Each process's loss sends gradients to all of them."""

    @staticmethod
    def forward(ctx: Any, own: Tensor) -> Tensor:
        parts = [torch.empty_like(own) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, own.contiguous())
        return torch.cat(parts, -2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        total = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total.chunk(dist.get_world_size(), -2)[dist.get_rank()]


class CentroidLoss(nn.Module):
    def __init__(self, contrast: bool) -> None:
        super().__init__()
        self.contrast = contrast
        self.weight, self.bias = nn.Parameter(torch.tensor(10.0)), nn.Parameter(torch.tensor(-5.0))

    def forward(self, embeddings: Tensor) -> dict[str, Tensor]:
        """Embeddings are (..., speakers, crops, size). No speaker may occur twice, on this process or another."""
        with torch.autocast(embeddings.device.type, enabled=False):
            embeddings = F.normalize(embeddings.to(self.weight.dtype), dim=-1)
            sums, speakers = embeddings.sum(-2), torch.arange(embeddings.shape[-3], device=embeddings.device)
            centroids = F.normalize(sums, dim=-1)
            if dist.is_initialized():
                centroids, speakers = _Gathered.apply(centroids), speakers + dist.get_rank() * len(speakers)
            is_own = speakers[:, None, None] == torch.arange(centroids.shape[-2], device=speakers.device)
            # An embedding is left out of its own speaker's centroid.
            own = (embeddings * F.normalize(sums[..., None, :] - embeddings, dim=-1)).sum(-1)
            others = torch.einsum("...smd,...kd->...smk", embeddings, centroids)
            nearest = others.masked_fill(is_own, -1).amax(-1)

            # A negative scale would reward pushing a speaker's crops apart.
            scale, bias = F.softplus(_slowed(self.weight)), _slowed(self.bias)
            if self.contrast:
                losses = 1 - (scale * own + bias).sigmoid() + (scale * nearest + bias).sigmoid()
            else:
                logits = scale * torch.where(is_own, own[..., None], others) + bias
                losses = logits.logsumexp(-1) - (scale * own + bias)
        return {"loss": losses.mean(), "accuracy": (own > nearest).float().mean(), "scale": scale}


def _slowed(parameter: Tensor) -> Tensor:
    return parameter.detach() + _GRADIENT_SCALE * (parameter - parameter.detach())
