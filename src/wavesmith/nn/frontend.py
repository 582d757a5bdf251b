"""Waveform to spectral features, inside the model."""

import math
from typing import Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.nn.padding import frame_mask, masked_mean, reflect_past_end
from wavesmith.settings import Section


class MelSettings(Section):
    kind: Literal["mel"] = "mel"
    """A mel spectrogram."""
    bands: int = Field(80, ge=8, le=512)
    """Mel bands."""
    window: int = Field(400, ge=64, le=2048)
    """The Hann window and FFT size, in samples at 16 kHz."""
    hop: PositiveInt = 160
    """Samples between frames."""
    low_hz: NonNegativeFloat = 50.0
    """The lower edge of the first band."""
    high_hz: float = Field(8000.0, le=SAMPLE_RATE / 2)
    """The upper edge of the last band."""
    scale: Literal["slaney", "htk"] = "slaney"
    """slaney bands have equal area; htk bands have equal height."""
    floor: PositiveFloat = 1e-10
    """Added to each band's power before the logarithm."""
    root: float = Field(0.0, ge=0, le=1)
    """0 gives decibels. Above 0, power is raised to this exponent instead, which plays down the quiet parts."""
    unit_level: bool = False
    """Whether the waveform is first brought to unit power, so that loudness makes no difference."""
    subtract_mean: float = Field(1.0, ge=0, le=1)
    """How much of each band's mean over the clip is subtracted. 1 removes the microphone's colour, and with it
    the voice's own long-term spectrum."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low_hz >= self.high_hz:
            raise ValueError("low_hz must be below high_hz")
        return self


class LogMel(nn.Module):
    """(batch, samples) to (batch, frames, bands), in decibels. Frames are centred, with reflected edges."""

    window: Tensor
    filters: Tensor

    def __init__(self, settings: MelSettings) -> None:
        super().__init__()
        self.settings, self.size = settings, settings.bands
        self.register_buffer("window", torch.hann_window(settings.window), persistent=False)
        self.register_buffer("filters", torch.from_numpy(mel_filters(settings)).float(), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Returns the features, and each clip's count of frames if `lengths` says that there is padding."""
        settings = self.settings
        with torch.autocast(waveforms.device.type, enabled=False):
            if settings.unit_level:
                waveforms = unit_level(waveforms, lengths)
            power = power_spectrogram(waveforms, lengths, self.window, settings.hop)
            features = (power @ self.filters).add_(settings.floor).log_()
            if settings.root:  # (power ** root - 1) / root, which tends to the logarithm
                features = features.mul_(settings.root).exp_().sub_(1).div_(settings.root)
            features = features * (10 / math.log(10))
            frames = None if lengths is None else frame_count(lengths, settings.window, settings.hop)
            if settings.subtract_mean:
                features = features - settings.subtract_mean * masked_mean(features, frame_mask(features, frames))
        return features, frames


def frame_count(lengths: Tensor, window: int, hop: int) -> Tensor:
    return (lengths - window % 2) // hop + 1


def unit_level(waveforms: Tensor, lengths: Tensor | None) -> Tensor:
    """Remove each clip's offset, and scale it to unit power."""
    samples = waveforms[:, :, None]
    mask = frame_mask(samples, lengths)
    samples = samples - masked_mean(samples, mask)
    return samples[:, :, 0] * (masked_mean(samples.square(), mask)[:, 0] + 1e-12).rsqrt()


def power_spectrogram(waveforms: Tensor, lengths: Tensor | None, window: Tensor, hop: int) -> Tensor:
    """(batch, samples) to (batch, frames, bins)."""
    half = len(window) // 2
    padded = F.pad(waveforms, (half, half), mode="reflect")
    if lengths is not None:
        padded = reflect_past_end(padded[:, :, None], lengths + half, half)[:, :, 0]
    spectrum = torch.fft.rfft(padded.unfold(1, len(window), hop) * window)
    return spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)


def mel_filters(settings: MelSettings) -> np.ndarray:
    """Triangular filters, (bins, bands)."""
    hertz = np.linspace(0, SAMPLE_RATE / 2, 160_001)
    if settings.scale == "htk":
        mels = np.log1p(hertz / 700)
    else:  # linear to 1 kHz, then 27 mels for each factor of 6.4
        mels = np.minimum(hertz, 1000) * 0.015 + 27 * np.log(np.maximum(hertz, 1000) / 1000) / np.log(6.4)
    low, high = np.interp([settings.low_hz, settings.high_hz], hertz, mels)
    edges = np.interp(np.linspace(low, high, settings.bands + 2), mels, hertz)
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    bins = np.fft.rfftfreq(settings.window, 1 / SAMPLE_RATE)[:, None]
    filters = np.maximum(0, np.minimum((bins - left) / (centre - left), (right - bins) / (right - centre)))
    return filters * 2 / (right - left) if settings.scale == "slaney" else filters
