"""The log-mel spectrogram that EfficientAT's networks were trained on."""

from typing import ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from wavesmith.nn.frontends.base import FrontEnd, FrontEndSettings
from wavesmith.nn.frontends.stft import frame_count, power_spectrogram

_RATE = 32_000
_WINDOW_SAMPLES = 800
_FFT_SAMPLES = 1024
_PRE_EMPHASIS = 0.97
_HIGH_HZ = 15_000


class EfficientAtSettings(FrontEndSettings):
    hop: ClassVar[int] = 320
    kind: Literal["efficientat"] = "efficientat"
    """EfficientAT's log-mel spectrogram: 25 ms every 10 ms, at 32 kHz, up to 15 kHz."""
    sample_rate: Literal[32_000] = 32_000
    """In Hz."""
    bands: int = Field(128, ge=8, le=256)
    """The number of mel bands."""

    @property
    def rate(self) -> int:
        return _RATE

    def build(self) -> "EfficientAtMel":
        return EfficientAtMel(self)


class EfficientAtMel(FrontEnd):
    """(batch, samples) to (batch, frames, bands)."""

    window: Tensor
    filters: Tensor

    def __init__(self, settings: EfficientAtSettings) -> None:
        super().__init__()
        self.size = settings.bands
        self.hop = settings.hop
        margin = (_FFT_SAMPLES - _WINDOW_SAMPLES) // 2
        window = F.pad(torch.hann_window(_WINDOW_SAMPLES, periodic=False), (margin, margin))
        self.register_buffer("window", window, persistent=False)
        centres, spacing = np.linspace(0, np.log1p(_HIGH_HZ / 700), settings.bands + 2, retstep=True)
        bins = np.log1p(np.fft.rfftfreq(_FFT_SAMPLES, 1 / _RATE) / 700)
        filters = np.maximum(0, 1 - np.abs(bins[:, None] - centres[1:-1]) / spacing)
        self.register_buffer("filters", torch.from_numpy(filters).float(), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        lengths = None if lengths is None else lengths - 1
        with torch.autocast(waveforms.device.type, enabled=False):
            emphasised = waveforms[:, 1:] - _PRE_EMPHASIS * waveforms[:, :-1]
            power = power_spectrogram(emphasised, lengths, self.window, self.hop)
            features = ((power @ self.filters + 1e-5).log() + 4.5) / 5
        return features, None if lengths is None else frame_count(lengths, _FFT_SAMPLES, self.hop)
