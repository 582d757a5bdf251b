"""Alterations of whole batches, on any device. Waveforms are (batch, samples).

Randomness comes from torch's generator, which the engine seeds for each batch.
"""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

SPEED_STEPS = 20
"""Speeds are whole multiples of 1/20."""
_SINC_REACH = 12
_NOTCH_TAPS, _NOTCH_WIDTH = 101, 0.05


def change_speed(waveforms: Tensor, speed: float, length: int) -> Tensor:
    """Play faster or slower, pitch included, then crop or pad with zeros to `length`."""
    stride = round(speed * SPEED_STEPS)
    if stride != SPEED_STEPS:
        # Every `stride` samples in give 20 out, so resampling is one matrix product.
        needed = math.ceil(length / SPEED_STEPS) * stride + _SINC_REACH
        padded = F.pad(waveforms, (_SINC_REACH, needed - waveforms.shape[1]))
        blocks = padded.unfold(1, stride + 2 * _SINC_REACH, stride).contiguous()
        waveforms = (blocks @ _sinc_kernel(stride, waveforms.device)).flatten(1)
    return F.pad(waveforms, (0, length - waveforms.shape[1]))


@cache
def _sinc_kernel(stride: int, device: torch.device) -> Tensor:
    inputs = torch.arange(stride + 2 * _SINC_REACH)[:, None] - _SINC_REACH
    distance = inputs - torch.arange(SPEED_STEPS) * stride / SPEED_STEPS
    cutoff = 0.97 * min(1, SPEED_STEPS / stride)
    taper = torch.cos(distance.clamp(-_SINC_REACH, _SINC_REACH) * math.pi / (2 * _SINC_REACH)).square()
    return (cutoff * torch.sinc(cutoff * distance) * taper).to(device)


def amplitude(waveforms: Tensor) -> Tensor:
    return waveforms.abs().mean(1, keepdim=True)


def add_noise(waveforms: Tensor, noise: Tensor, snr_db: Tensor) -> Tensor:
    """The ratio is one of mean absolute amplitudes."""
    return torch.addcmul(waveforms, noise, amplitude(waveforms) / (amplitude(noise) + 1e-9) * 10 ** (-snr_db / 20))


def convolve(waveforms: Tensor, filters: Tensor, delay: int = 0) -> Tensor:
    """Filter each row with its own taps, keeping its length and dropping the first `delay` samples."""
    length = waveforms.shape[1]
    needed = length + filters.shape[1] - 1
    size = min(base << max(0, math.ceil(math.log2(needed / base))) for base in (2, 3, 5))
    spectrum = torch.fft.rfft(waveforms, size) * torch.fft.rfft(filters, size)
    return torch.fft.irfft(spectrum, size)[:, delay : delay + length]


def reverberate(waveforms: Tensor, impulses: Tensor) -> Tensor:
    """Impulses start at their direct sound. Amplitude is preserved."""
    wet = convolve(waveforms, impulses[:, : waveforms.shape[1]])
    return wet * (amplitude(waveforms) / (amplitude(wet) + 1e-9))


def drop_frequencies(waveforms: Tensor, most: int = 3) -> Tensor:
    """Cut up to `most` narrow bands out of each row."""
    size, count = 4 * _NOTCH_TAPS, len(waveforms)
    frequencies = torch.linspace(0, 1, size // 2 + 1, device=waveforms.device)
    centres = torch.rand(count, most, 1, device=waveforms.device)
    cut = ((frequencies - centres).abs() < _NOTCH_WIDTH) & _first_few(count, most, waveforms)
    taps = torch.fft.irfft((~cut.any(1)).float(), size).roll(_NOTCH_TAPS // 2, 1)[:, :_NOTCH_TAPS]
    window = torch.blackman_window(_NOTCH_TAPS, periodic=False, device=waveforms.device)
    return convolve(waveforms, taps * window, delay=_NOTCH_TAPS // 2)


def drop_spans(waveforms: Tensor, most: int = 5, samples: tuple[int, int] = (1000, 2000)) -> Tensor:
    """Zero up to `most` spans of each row."""
    count, length = waveforms.shape
    widths = torch.randint(samples[0], samples[1] + 1, (count, most, 1), device=waveforms.device)
    spans = _random_spans(widths, length, length) & _first_few(count, most, waveforms)
    return waveforms * ~spans.any(1)


def mask_features(features: Tensor, axis: int, masks: int, widest: int, sizes: Tensor | None = None) -> Tensor:
    """SpecAugment (arXiv 1904.08779) along one axis of (batch, frames, bands), filled with the clip's mean.

    `sizes` are the rows' real lengths along that axis. No mask covers more than half of one.
    """
    if not masks or not widest:
        return features
    count, size, device = len(features), features.shape[axis], features.device
    real = torch.full((count, 1, 1), size, device=device) if sizes is None else sizes[:, None, None]
    widths = (torch.rand(count, masks, 1, device=device) * ((real // 2).clamp(max=widest) + 1)).long()
    spans = _random_spans(widths, real, size).any(1)
    return torch.where(spans.unsqueeze(3 - axis), features.mean((1, 2), keepdim=True), features)


def colour(features: Tensor, deviation_db: float, ripples: int = 24) -> Tensor:
    """Add a smooth random curve over the bands of (batch, frames, bands), as another microphone would."""
    if not deviation_db:
        return features
    orders = torch.arange(1, ripples + 1, device=features.device)
    curves = torch.cos(orders[:, None] * torch.linspace(0, math.pi, features.shape[2], device=features.device))
    return (
        features
        + (torch.randn(len(features), 1, ripples, device=features.device) * deviation_db / orders.sqrt()) @ curves
    )


def _first_few(count: int, most: int, like: Tensor) -> Tensor:
    """(count, most, 1): True for the first 0 to `most` entries of each row."""
    chosen = torch.randint(most + 1, (count, 1, 1), device=like.device)
    return torch.arange(most, device=like.device)[:, None] < chosen


def _random_spans(widths: Tensor, real: Tensor | int, size: int) -> Tensor:
    """(count, spans, size): True inside spans of these widths, placed within the first `real` positions."""
    start = (torch.rand(widths.shape, device=widths.device) * (real - widths + 1).clamp(min=0)).long()
    positions = torch.arange(size, device=widths.device)
    return (positions >= start) & (positions < start + widths)
