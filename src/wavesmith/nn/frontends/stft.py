"""The short-time Fourier transform, in the forms that torch and onnxruntime each run fastest."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from wavesmith.nn.padding import frame_mask, masked, reflect_past_end
from wavesmith.nn.tracing import exporting, unfolded


def frame_count(lengths: Tensor, window: int, hop: int) -> Tensor:
    return (lengths - window % 2) // hop + 1


def without_padding(waveforms: Tensor, lengths: Tensor | None) -> Tensor:
    samples = waveforms[:, :, None]
    return masked(samples, frame_mask(samples, lengths))[:, :, 0]


def power_spectrogram(
    waveforms: Tensor, lengths: Tensor | None, window: Tensor, hop: int, reflect: bool = True
) -> Tensor:
    """(batch, samples) to (batch, frames, bins)."""
    half = len(window) // 2
    if not reflect:
        padded = F.pad(without_padding(waveforms, lengths), (half, half))
    elif exporting():
        padded = F.pad(waveforms, (half, half), "reflect")
    else:  # four times as fast as F.pad
        padded = torch.cat([waveforms[:, 1 : half + 1].flip(1), waveforms, waveforms[:, -half - 1 : -1].flip(1)], 1)
    if lengths is not None and reflect:
        padded = reflect_past_end(padded[:, :, None], lengths + half, half)[:, :, 0]
    if exporting():  # onnxruntime runs a convolution several times faster than its own transform
        real, imaginary = (F.conv1d(padded[:, None], basis, stride=hop) for basis in _fourier_basis(window))
        return (real * real + imaginary * imaginary).transpose(1, 2)
    return squared_magnitude(torch.fft.rfft(padded.unfold(1, len(window), hop) * window))


def squared_magnitude(spectrum: Tensor) -> Tensor:
    """It overwrites `spectrum`. The squares are taken while both parts lie together, which lets them vectorise."""
    real, imaginary = torch.view_as_real(spectrum).square_().unbind(-1)
    return real + imaginary


def _fourier_basis(window: Tensor) -> tuple[Tensor, Tensor]:
    """Each (bins, 1, size). The file holds these steps, not their result, which can outweigh a small network."""
    size = len(window)
    positions = unfolded(torch.arange(size))
    angles = (positions[: size // 2 + 1, None, None] * positions).fmod(size).float() * (2 * math.pi / size)
    return angles.cos() * window, angles.sin() * window
