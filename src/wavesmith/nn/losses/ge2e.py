"""The generalised end-to-end loss (Wan et al., arXiv 1710.10467): each embedding against every speaker's centroid."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.nn.collectives import gathered

_GRADIENT_SCALE = 0.01


class Ge2eLoss(nn.Module):
    def __init__(self, contrast: bool) -> None:
        super().__init__()
        self.contrast = contrast
        self.weight = nn.Parameter(torch.tensor(10.0))
        self.bias = nn.Parameter(torch.tensor(-5.0))

    def forward(self, embeddings: Tensor) -> dict[str, Tensor]:
        """Embeddings are (..., speakers, crops, size). No speaker may occur twice, on this process or another."""
        with torch.autocast(embeddings.device.type, enabled=False):
            embeddings = F.normalize(embeddings.to(self.weight.dtype), dim=-1)
            sums = embeddings.sum(-2)
            speakers = torch.arange(embeddings.shape[-3], device=embeddings.device)
            centroids, first = gathered(F.normalize(sums, dim=-1))
            is_own = first + speakers[:, None, None] == torch.arange(centroids.shape[-2], device=speakers.device)
            # An embedding is left out of its own speaker's centroid.
            positive = (embeddings * F.normalize(sums[..., None, :] - embeddings, dim=-1)).sum(-1)
            others = torch.einsum("...smd,...kd->...smk", embeddings, centroids)
            nearest = others.masked_fill(is_own, -1).amax(-1)

            # A negative scale would reward pushing a speaker's crops apart.
            scale = F.softplus(_slowed(self.weight))
            bias = _slowed(self.bias)
            if self.contrast:
                losses = 1 - (scale * positive + bias).sigmoid() + (scale * nearest + bias).sigmoid()
            else:
                logits = scale * torch.where(is_own, positive[..., None], others) + bias
                losses = logits.logsumexp(-1) - (scale * positive + bias)
        return {"loss": losses.mean(), "accuracy": (positive > nearest).float().mean(), "scale": scale}


def _slowed(parameter: Tensor) -> Tensor:
    return parameter.detach() + _GRADIENT_SCALE * (parameter - parameter.detach())
