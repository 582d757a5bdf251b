"""Pooling frames into one vector for each clip."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.nn.layers import ChannelNorm, TimeConv
from wavesmith.nn.padding import masked_mean


def mean_and_deviation(x: Tensor, mask: Tensor | None, min_variance: float) -> Tensor:
    """(batch, time, channels) to (batch, 2 * channels), in float32."""
    x = x.float()
    mean = masked_mean(x, mask)
    variance = masked_mean((x - mean).square(), mask)
    return torch.cat([mean, variance.clamp(min=min_variance).sqrt()], 2)[:, 0]


class AttentiveStatistics(nn.Module):
    """A mean and deviation under each channel's own attention over time (arXiv 2005.07143, section 3.1)."""

    MIN_VARIANCE = 1e-12

    def __init__(self, channels: int, attention_channels: int) -> None:
        super().__init__()
        self.project = TimeConv(3 * channels, attention_channels)
        self.norm = ChannelNorm(attention_channels)
        self.score = TimeConv(attention_channels, channels)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        # The paper appends the clip's statistics to every frame. Projecting them once is the same sum.
        for_frames, for_clip = self.project.weight[:, :, 0].tensor_split([x.shape[2]], dim=1)
        context = F.linear(mean_and_deviation(x, mask, self.MIN_VARIANCE), for_clip, self.project.bias)
        scores = self.score(self.norm((F.linear(x, for_frames) + context[:, None]).relu()).tanh()).float()
        weights = (scores if mask is None else scores.masked_fill(~mask, -torch.inf)).softmax(1)
        mean = (weights * x).sum(1, keepdim=True)
        variance = (weights * (x - mean).square()).sum(1, keepdim=True)
        return torch.cat([mean, variance.clamp(min=self.MIN_VARIANCE).sqrt()], 2)[:, 0]
