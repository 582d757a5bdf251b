"""The log-mel features of Google's AudioSet models, VGGish and YAMNet."""

from typing import ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.nn.frontends.base import FrontEnd, FrontEndSettings
from wavesmith.nn.frontends.stft import power_spectrogram

_WINDOW_SAMPLES = 400
_FFT_SAMPLES = 512
_HOP_SAMPLES = 160
_BANDS = 64
_EDGES_HZ = (125, 7500)
_LEAD_FRAMES = 2
_LEAD_SAMPLES = _LEAD_FRAMES * _HOP_SAMPLES - _WINDOW_SAMPLES // 2
"""After these zeros, and past those frames, centred frames are the uncentred ones."""


class VggishSettings(FrontEndSettings):
    hop: ClassVar[int] = _HOP_SAMPLES
    kind: Literal["vggish"] = "vggish"
    """The features of VGGish and YAMNet: the logarithm of 64 mel bands of magnitude, 25 ms every 10 ms."""
    offset: PositiveFloat = 0.001
    """Added before the logarithm: 0.001 for YAMNet, and 0.01 for VGGish."""

    def build(self) -> "VggishMel":
        return VggishMel(self.offset)


class VggishMel(FrontEnd):
    size = _BANDS
    window: Tensor
    filters: Tensor

    def __init__(self, offset: float) -> None:
        super().__init__()
        self.offset = offset
        margin = (_FFT_SAMPLES - _WINDOW_SAMPLES) // 2
        self.register_buffer("window", F.pad(torch.hann_window(_WINDOW_SAMPLES), (margin, margin)), persistent=False)
        low, high = np.log1p(np.array(_EDGES_HZ) / 700)
        centres, spacing = np.linspace(low, high, _BANDS + 2, retstep=True)
        bins = np.log1p(np.fft.rfftfreq(_FFT_SAMPLES, 1 / SAMPLE_RATE) / 700)
        filters = np.maximum(0, 1 - np.abs(bins[:, None] - centres[1:-1]) / spacing)
        self.register_buffer("filters", torch.from_numpy(filters).float(), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        count = (waveforms.shape[1] - _WINDOW_SAMPLES) // _HOP_SAMPLES + 1
        with torch.autocast(waveforms.device.type, enabled=False):
            power = power_spectrogram(F.pad(waveforms, (_LEAD_SAMPLES, 0)), None, self.window, _HOP_SAMPLES, False)
            features = (power[:, _LEAD_FRAMES : _LEAD_FRAMES + count].sqrt() @ self.filters + self.offset).log()
        return features, None if lengths is None else (lengths - _WINDOW_SAMPLES) // _HOP_SAMPLES + 1
