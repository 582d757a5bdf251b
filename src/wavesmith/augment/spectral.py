"""Alterations of features, (batch, frames, bands): SpecAugment, tempo, pitch and random EQ."""

import math

import torch
from torch import Tensor

from wavesmith.augment.effects import in_spans, random_starts


def uniform(count: int, bounds: tuple[float, float], like: Tensor) -> Tensor:
    """(count, 1) values between the bounds."""
    return bounds[0] + (bounds[1] - bounds[0]) * torch.rand(count, 1, device=like.device)


def retime(features: Tensor, frames: Tensor | None, tempo: tuple[float, float], warp: int) -> tuple[Tensor, Tensor]:
    """Change each clip's tempo, and move one point of it by up to `warp` frames. Returns the new lengths too.

    Stretching the spectrogram leaves pitch alone. A clip slowed past the batch's width is cropped at random.
    """
    count, width, _ = features.shape
    before = (torch.full((count,), width, device=features.device) if frames is None else frames)[:, None]
    whole = (before / uniform(count, tempo, features)).round().clamp(min=2)
    after = whole.clamp(max=width)
    steps = torch.arange(width, device=features.device) + (whole - after) * uniform(count, (0, 1), features)
    share = (steps / (whole - 1)).clamp(max=1)
    pivot = uniform(count, (0.25, 0.75), features)
    shift = uniform(count, (-1, 1), features) * (before / 5).clamp(max=warp)
    source = share * (before - 1) + shift * torch.minimum(share / pivot, (1 - share) / (1 - pivot))
    return _interpolate(features, source.clamp(min=0).minimum(before - 1)), after[:, 0].long()


def shift_bands(features: Tensor, most: float) -> Tensor:
    """Move each clip's spectrum up or down by a fraction of bands. The edge bands repeat."""
    bands = torch.arange(features.shape[2], device=features.device)
    source = (bands + uniform(len(features), (-most, most), features)).clamp(0, len(bands) - 1)
    return features @ (1 - (source[:, None] - bands[:, None]).abs()).clamp(min=0)


def _interpolate(features: Tensor, source: Tensor) -> Tensor:
    count, width, bands = features.shape
    rows = features.reshape(-1, bands)
    offsets = width * torch.arange(count, device=features.device)[:, None]
    below, above = (rows.index_select(0, (index.long() + offsets).flatten()) for index in (source, source.ceil()))
    return below.lerp_(above, source.frac().view(-1, 1)).view(count, width, bands)


def mask_features(features: Tensor, axis: int, masks: int, widest: int, sizes: Tensor | None = None) -> Tensor:
    """SpecAugment (arXiv 1904.08779) along one axis of (batch, frames, bands), filled with the clip's mean.

    `sizes` are the rows' real lengths along that axis. No mask covers more than half of one.
    """
    if not masks or not widest:
        return features
    count = len(features)
    size = features.shape[axis]
    device = features.device
    real = torch.full((count, 1, 1), size, device=device) if sizes is None else sizes[:, None, None]
    widths = (torch.rand(count, masks, 1, device=device) * ((real // 2).clamp(max=widest) + 1)).long()
    spans = in_spans(random_starts(widths, real), widths, size)
    return torch.where(spans.unsqueeze(3 - axis), features.mean((1, 2), keepdim=True), features)


def random_eq(features: Tensor, deviation_db: float, ripples: int = 24) -> Tensor:
    """Add a smooth random curve over the bands of (batch, frames, bands), as another microphone would."""
    if not deviation_db:
        return features
    orders = torch.arange(1, ripples + 1, device=features.device)
    curves = torch.cos(orders[:, None] * torch.linspace(0, math.pi, features.shape[2], device=features.device))
    return (
        features
        + (torch.randn(len(features), 1, ripples, device=features.device) * deviation_db / orders.sqrt()) @ curves
    )
