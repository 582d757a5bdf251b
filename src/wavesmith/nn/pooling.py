"""Pooling frames into one vector for each clip.

Pooling sees the widest tensors of a network, and is bound by memory. Gradients written by hand pass over them
a third as often as autograd's.
"""

from abc import abstractmethod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.nn.layers import ChannelNorm, TimeConv
from wavesmith.nn.padding import frame_mask, masked, masked_mean
from wavesmith.nn.tracing import constant, exporting

_CACHED_VALUES = 2**19


def _cache_sized(x: Tensor) -> list[slice]:
    """Runs of clips that stay in a CPU's cache from one pass to the next."""
    step = max(1, _CACHED_VALUES // x[0].numel()) if x.is_cpu else len(x)
    return [slice(start, start + step) for start in range(0, len(x), step)]


class _Moments(torch.autograd.Function):
    """The mean and variance over real frames, each (batch, 1, channels)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        mean = torch.empty_like(x[:, :1])
        variance = torch.empty_like(mean)
        for clips in _cache_sized(x):
            real = None if mask is None else mask[clips]
            mean[clips] = masked_mean(x[clips], real)
            variance[clips] = masked_mean((x[clips] - mean[clips]).square_(), real)
        ctx.save_for_backward(x, mean, mask)
        return mean, variance

    @staticmethod
    def backward(ctx: Any, by_mean: Tensor, by_variance: Tensor) -> tuple[Tensor, None]:
        x, mean, mask = ctx.saved_tensors
        count = x.shape[1] if mask is None else mask.sum(1, keepdim=True)
        slope = 2 * by_variance / count
        return masked(torch.addcmul(by_mean / count - slope * mean, slope, x), mask), None


class _AttendedMoments(torch.autograd.Function):
    """The mean and variance under a softmax of `scores` over time."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        weights = torch.empty_like(scores)
        mean = torch.empty_like(x[:, :1])
        variance = torch.empty_like(mean)
        for clips in _cache_sized(x):
            own = torch.sub(scores[clips], scores[clips].amax(1, keepdim=True), out=weights[clips]).exp_()
            own.mul_(own.sum(1, keepdim=True).reciprocal_())
            scratch = own * x[clips]
            mean[clips] = scratch.sum(1, keepdim=True)
            variance[clips] = torch.sub(x[clips], mean[clips], out=scratch).square_().mul_(own).sum(1, keepdim=True)
        ctx.save_for_backward(x, weights, mean, variance)
        return mean, variance

    @staticmethod
    def backward(ctx: Any, by_mean: Tensor, by_variance: Tensor) -> tuple[Tensor, Tensor]:
        x, weights, mean, variance = ctx.saved_tensors
        by_x = torch.empty_like(x)
        by_scores = torch.empty_like(weights)
        offset = -by_variance * variance
        for clips in _cache_sized(x):
            centred = x[clips] - mean[clips]
            line = torch.addcmul(by_mean[clips], by_variance[clips], centred, out=by_x[clips])
            torch.addcmul(offset[clips], line, centred, out=by_scores[clips]).mul_(weights[clips])
            line.addcmul_(by_variance[clips], centred).mul_(weights[clips])
        return by_x, by_scores


def _at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _joined(mean: Tensor, variance: Tensor, min_variance: float) -> Tensor:
    return torch.cat([mean, variance.clamp(min=min_variance).sqrt()], 2).squeeze(1)


def _moments(x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    if exporting():
        mean = x.mean(1, keepdim=True)
        return mean, ((x - mean) * (x - mean)).mean(1, keepdim=True)
    return _Moments.apply(_at_least_float32(x), mask)


def statistics_pooling(x: Tensor, mask: Tensor | None, min_variance: float) -> Tensor:
    """(batch, time, channels) to (batch, 2 * channels)."""
    return _joined(*_moments(x, mask), min_variance)


class Pooling(nn.Module):
    @abstractmethod
    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        """(batch, time, channels) to one vector for each clip."""


class StatisticsPooling(Pooling):
    MIN_VARIANCE = 1e-4

    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        return statistics_pooling(frames, frame_mask(frames, lengths), self.MIN_VARIANCE)


class SampleStatisticsPooling(Pooling):
    """The mean, and the deviation with Bessel's correction, as WeSpeaker's and 3D-Speaker's networks pool."""

    ADDED_VARIANCE = 1e-7

    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        mask = frame_mask(frames, lengths)
        mean, variance = _moments(frames, mask)
        count = masked(torch.ones_like(frames[:, :, :1], dtype=mean.dtype), mask).sum(1, keepdim=True)
        return _joined(mean, variance * count / (count - 1).clamp(min=1) + self.ADDED_VARIANCE, 0)


class MeanPooling(Pooling):
    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        return masked_mean(frames, frame_mask(frames, lengths))[:, 0]


class LastFramePooling(Pooling):
    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        if lengths is None:
            return frames[:, -1]
        return frames[torch.arange(len(frames), device=frames.device), lengths - 1]


class AttentiveStatisticsPooling(Pooling):
    """A mean and deviation under each channel's own attention over time (arXiv 2005.07143, section 3.1)."""

    MIN_VARIANCE = 1e-12

    def __init__(self, channels: int, attention_channels: int) -> None:
        super().__init__()
        self.project = TimeConv(3 * channels, attention_channels)
        self.norm = ChannelNorm(attention_channels)
        self.score = TimeConv(attention_channels, channels)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        mask = frame_mask(x, lengths)
        # The paper appends the clip's statistics to every frame. Projecting them once is the same sum.
        for_frames, for_clip = self.project.weight.squeeze(2).tensor_split([self.score.out_channels], dim=1)
        if exporting():
            for_frames = constant(for_frames)
            for_clip = constant(for_clip)
        context = F.linear(statistics_pooling(x, mask, self.MIN_VARIANCE), for_clip, self.project.bias)
        scores = self.score(self.norm((F.linear(x, for_frames) + context[:, None]).relu()).tanh())
        scores = scores if mask is None else scores.masked_fill(~mask, -torch.inf)
        if exporting():  # onnxruntime's softmax would transpose twice
            weights = (scores - scores.amax(1, keepdim=True)).exp()
            total = weights.sum(1, keepdim=True)
            mean = (weights * x).sum(1, keepdim=True) / total
            variance = (weights * (x - mean) * (x - mean)).sum(1, keepdim=True) / total
        else:
            mean, variance = _AttendedMoments.apply(_at_least_float32(x), _at_least_float32(scores))
        return _joined(mean, variance, self.MIN_VARIANCE)
