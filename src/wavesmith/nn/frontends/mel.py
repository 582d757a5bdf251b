"""Waveform to spectral features, inside the model."""

import math
from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from wavesmith.audio.decode import LOWEST_SOUND_RATE, SAMPLE_RATE
from wavesmith.nn.frontends.base import AnyRateSettings, FrontEnd
from wavesmith.nn.frontends.stft import frame_count, power_spectrogram, without_padding
from wavesmith.nn.padding import frame_mask, masked_mean
from wavesmith.settings import Table


class MelSettings(AnyRateSettings):
    kind: Literal["mel"] = "mel"
    """A mel spectrogram."""
    bands: int = Field(80, ge=8, le=512)
    """The number of mel bands."""
    window: int = Field(400, ge=64, le=16384)
    """The window and FFT size, in samples."""
    taper: Literal["hann", "hamming"] = "hann"
    """The window's shape: hann or hamming."""
    edges: Literal["reflect", "zeros"] = "reflect"
    """What the first and last frames see beyond the clip: reflect or zeros."""
    hop: PositiveInt = 160
    """Samples between frames."""
    low_hz: NonNegativeFloat = 50.0
    """The lower edge of the first band."""
    high_hz: float = 8000.0
    """The upper edge of the last band."""
    scale: Literal["slaney", "htk", "speechbrain", "linear"] = "slaney"
    """The mel filters: slaney's have equal area, htk's equal height, and speechbrain's are htk's made symmetric.
    linear spaces the bands evenly, for vibration."""
    decibels: bool = True
    """Whether power is compressed. If not, `floor`, `root` and `range_db` do not apply."""
    floor: PositiveFloat = 1e-10
    """Added to each band's power before the logarithm."""
    hard_floor: bool = False
    """Whether lower powers are raised to `floor`, in place of adding it."""
    range_db: NonNegativeFloat = 0.0
    """The dynamic range, in decibels: what is further below the clip's loudest point is raised. 0 is no limit."""
    root: float = Field(0.0, ge=0, le=1)
    """0 gives decibels. Above 0, power is raised to this exponent instead, which plays down the quiet parts."""
    unit_level: bool = False
    """Whether the waveform is first brought to unit power, so that loudness makes no difference."""
    peak_level: bool = False
    """Whether the waveform is first scaled to a peak of 1."""
    subtract_mean: float = Field(1.0, ge=0, le=1)
    """Cepstral mean normalisation (CMN): how much of each band's mean over the clip is subtracted. 1 removes the
    microphone's colour, and with it the voice's own long-term spectrum."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low_hz >= self.high_hz:
            raise ValueError("low_hz must be below high_hz")
        if self.high_hz > self.rate / 2:
            raise ValueError(f"high_hz must be at most half the sample rate, {self.rate / 2:g}")
        return self

    def at_rate(self, rate: int) -> Table:
        if rate < LOWEST_SOUND_RATE:
            frames = super().at_rate(rate)
            # A clip may be shorter than half a window, and then cannot be reflected.
            whole_band = {"low_hz": 0.0, "high_hz": rate / 2, "scale": "linear", "edges": "zeros"}
            return frames | whole_band | {"bands": frames["window"] // 2 - 1}
        ratio = rate / self.rate
        bands = min(round(self.bands * min(ratio**0.5, 2)), 512)
        return super().at_rate(rate) | {"bands": bands, "high_hz": self.high_hz * rate / self.rate}

    @property
    def is_logarithmic(self) -> bool:
        return self.decibels

    @property
    def removes_level(self) -> bool:
        return self.unit_level or self.peak_level

    def build(self) -> "LogMel":
        return LogMel(self)


class LogMel(FrontEnd):
    """(batch, samples) to (batch, frames, bands), in decibels unless the settings say otherwise. Frames are centred."""

    window: Tensor
    filters: Tensor

    def __init__(self, settings: MelSettings) -> None:
        super().__init__()
        self.settings = settings
        self.size = settings.bands
        self.is_logarithmic = settings.decibels
        self.register_buffer("window", getattr(torch, f"{settings.taper}_window")(settings.window), persistent=False)
        # The scale stretches with the rate. The ear's own would spend nearly all its bands below a bat's call.
        edges = (hertz * SAMPLE_RATE / settings.rate for hertz in (settings.low_hz, settings.high_hz))
        filters = mel_filters(settings.bands, settings.window, settings.scale, *edges)
        self.register_buffer("filters", torch.from_numpy(filters).float(), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Returns the features, and each clip's count of frames if `lengths` says that there is padding."""
        settings = self.settings
        with torch.autocast(waveforms.device.type, enabled=False):
            if settings.unit_level:
                waveforms = unit_level(waveforms, lengths)
            if settings.peak_level:
                waveforms = waveforms / (without_padding(waveforms, lengths).abs().amax(1, keepdim=True) + 1e-8)
            power = power_spectrogram(waveforms, lengths, self.window, settings.hop, settings.edges == "reflect")
            frames = None if lengths is None else frame_count(lengths, settings.window, settings.hop)
            features = self._in_decibels(power @ self.filters, frames) if settings.decibels else power @ self.filters
            if settings.subtract_mean:
                features = features - settings.subtract_mean * masked_mean(features, frame_mask(features, frames))
        return features, frames

    def _in_decibels(self, power: Tensor, frames: Tensor | None) -> Tensor:
        settings = self.settings
        features = (power.clamp_(min=settings.floor) if settings.hard_floor else power.add_(settings.floor)).log_()
        if settings.root:  # (power ** root - 1) / root, which tends to the logarithm
            features = features.mul_(settings.root).exp_().sub_(1).div_(settings.root)
        features = features * (10 / math.log(10))
        if settings.range_db:
            mask = frame_mask(features, frames)
            real = features if mask is None else features.masked_fill(~mask, -torch.inf)
            features = features.maximum(real.amax((1, 2), keepdim=True) - settings.range_db)
        return features


def unit_level(waveforms: Tensor, lengths: Tensor | None) -> Tensor:
    """Remove each clip's offset, and scale it to unit power."""
    if lengths is None:
        centred = waveforms - waveforms.mean(1, keepdim=True)
        return centred * (centred.square().mean(1, keepdim=True) + 1e-12).rsqrt()
    # A mask of floats, since converting a boolean one costs more than all the arithmetic.
    counts = lengths[:, None].to(waveforms.dtype)
    mask = (counts - torch.arange(waveforms.shape[1], dtype=counts.dtype, device=counts.device)).clamp_(0, 1)
    real = waveforms * mask
    centred = real.addcmul_(mask, real.sum(1, keepdim=True) / counts, value=-1)
    return centred * (centred.norm(dim=1, keepdim=True).square() / counts + 1e-12).rsqrt()


def mel_filters(bands: int, size: int, scale: str, low_hz: float = 0, high_hz: float = SAMPLE_RATE / 2) -> np.ndarray:
    """Triangular filters for an FFT of this size, (bins, bands)."""
    hertz = np.linspace(0, SAMPLE_RATE / 2, 160_001)
    if scale == "linear":
        mels = hertz
    elif scale != "slaney":
        mels = np.log1p(hertz / 700)
    else:  # linear to 1 kHz, then 27 mels for each factor of 6.4
        mels = np.minimum(hertz, 1000) * 0.015 + 27 * np.log(np.maximum(hertz, 1000) / 1000) / np.log(6.4)
    low, high = np.interp([low_hz, high_hz], hertz, mels)
    edges = np.interp(np.linspace(low, high, bands + 2), mels, hertz)
    left = edges[:-2]
    centre = edges[1:-1]
    right = edges[2:]
    right = 2 * centre - left if scale == "speechbrain" else right
    bins = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)[:, None]
    filters = np.maximum(0, np.minimum((bins - left) / (centre - left), (right - bins) / (right - centre)))
    return filters * 2 / (right - left) if scale == "slaney" else filters
