"""Additive angular margin softmax: AAM-softmax, or ArcFace (Deng et al., arXiv 1801.07698)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class AamSoftmax(nn.Module):
    def __init__(self, embedding: int, classes: int, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(classes, embedding)))

    def forward(self, embeddings: Tensor, labels: Tensor, margin: float) -> dict[str, Tensor]:
        with torch.autocast(embeddings.device.type, enabled=False):
            cosines = F.normalize(embeddings.to(self.weight.dtype)) @ F.normalize(self.weight).T
            target = cosines.gather(1, labels[:, None])
            rotated = target * math.cos(margin) - (1 - target.square()).clamp(min=1e-7).sqrt() * math.sin(margin)
            # Past pi - margin the cosine would rise again, and reward a worse angle.
            target = torch.where(target > math.cos(math.pi - margin), rotated, target - margin * math.sin(margin))
            loss = F.cross_entropy(self.scale * cosines.scatter(1, labels[:, None], target), labels)
        return {"loss": loss, "accuracy": (cosines.argmax(1) == labels).float().mean()}
