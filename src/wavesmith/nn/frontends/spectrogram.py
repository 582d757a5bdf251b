"""DeepSpeech2's features: a standardised log spectrogram."""

from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from wavesmith.nn.frontends.base import AnyRateSettings, FrontEnd
from wavesmith.nn.frontends.stft import frame_count, power_spectrogram
from wavesmith.nn.padding import frame_mask, masked_mean


class SpectrogramSettings(AnyRateSettings):
    kind: Literal["spectrogram"] = "spectrogram"
    """log(1 + magnitude) on a linear scale, standardised over each clip."""
    window: int = Field(320, ge=64, le=16384)
    """The window and FFT size, in samples."""
    taper: Literal["hamming", "hann", "blackman", "bartlett"] = "hamming"
    """The window's shape: hamming, hann, blackman or bartlett."""
    periodic: bool = False
    """Whether the window is periodic, as librosa's named windows are, and not symmetric."""
    hop: PositiveInt = 160
    """Samples between frames."""

    def build(self) -> "LogSpectrogram":
        return LogSpectrogram(self)


class LogSpectrogram(FrontEnd):
    """(batch, samples) to (batch, frames, bins), and each clip's count of frames if there is padding."""

    window: Tensor

    def __init__(self, settings: SpectrogramSettings) -> None:
        super().__init__()
        self.hop = settings.hop
        self.size = settings.window // 2 + 1
        window = getattr(torch, f"{settings.taper}_window")(settings.window, periodic=settings.periodic)
        self.register_buffer("window", window, persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        features = power_spectrogram(waveforms, lengths, self.window, self.hop).sqrt_().log1p_()
        frames = None if lengths is None else frame_count(lengths, len(self.window), self.hop)
        mask = frame_mask(features, frames)
        features = features - masked_mean(features, mask).mean(2, keepdim=True)
        return features * (masked_mean(features.square(), mask).mean(2, keepdim=True) + 1e-12).rsqrt(), frames
