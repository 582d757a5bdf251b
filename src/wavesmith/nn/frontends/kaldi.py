"""Kaldi's filter bank (compute-fbank-feats), which WeSpeaker's, 3D-Speaker's and AST's networks were trained on."""

from typing import ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.nn.frontends.base import FrontEnd, FrontEndSettings
from wavesmith.nn.frontends.stft import squared_magnitude
from wavesmith.nn.padding import frame_mask, masked_mean
from wavesmith.nn.tracing import exporting

_WINDOW_SAMPLES = 400
_FFT_SAMPLES = 512
_PRE_EMPHASIS = 0.97
_LOW_HZ = 20
_POVEY_EXPONENT = 0.85
_LEAST_POWER = float(np.finfo(np.float32).eps)


class KaldiFbankSettings(FrontEndSettings):
    hop: ClassVar[int] = 160
    kind: Literal["kaldi_fbank"] = "kaldi_fbank"
    """Kaldi's log-mel filter bank: 25 ms every 10 ms, from 20 Hz, with no dither and no frame past the clip's ends."""
    bands: int = Field(80, ge=8, le=256)
    """The number of mel bands."""
    taper: Literal["povey", "hamming", "hann"] = "povey"
    """The window's shape: povey, hamming or hann."""
    sample_scale: PositiveFloat = 1.0
    """The value of a full-scale sample: 1, or 32768 for a network trained on 16-bit integers."""
    subtract_mean: float = Field(1.0, ge=0, le=1)
    """Cepstral mean normalisation (CMN): how much of each band's mean over the clip is subtracted."""
    mean: float = 0.0
    """A fixed value that is subtracted from every feature, after `subtract_mean`."""
    deviation: PositiveFloat = 1.0
    """A fixed value by which every feature is divided, after `mean` is subtracted."""

    def build(self) -> "KaldiFbank":
        return KaldiFbank(self)


class KaldiFbank(FrontEnd):
    """(batch, samples) to (batch, frames, bands), as natural logarithms of power."""

    window: Tensor
    filters: Tensor

    def __init__(self, settings: KaldiFbankSettings) -> None:
        super().__init__()
        self.settings = settings
        self.size = settings.bands
        window = _taper(settings.taper) * settings.sample_scale
        self.register_buffer("window", torch.from_numpy(window).float(), persistent=False)
        self.register_buffer("filters", torch.from_numpy(_filters(settings.bands)).float(), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        settings = self.settings
        frames = None if lengths is None else (lengths - _WINDOW_SAMPLES).clamp(min=0) // settings.hop + 1
        with torch.autocast(waveforms.device.type, enabled=False):
            power = self._power_by_convolution(waveforms) if exporting() else self._power(waveforms)
            features = (power @ self.filters).clamp(min=_LEAST_POWER).log()
            if settings.subtract_mean:
                features = features - settings.subtract_mean * masked_mean(features, frame_mask(features, frames))
            if (settings.mean, settings.deviation) != (0, 1):
                features = (features - settings.mean) / settings.deviation
        return features, frames

    def _power(self, waveforms: Tensor) -> Tensor:
        waveforms = F.pad(waveforms, (0, max(0, _WINDOW_SAMPLES - waveforms.shape[1])))
        return squared_magnitude(self._spectrum(waveforms.unfold(1, _WINDOW_SAMPLES, self.settings.hop)))

    def _spectrum(self, frames: Tensor) -> Tensor:
        frames = frames - frames.mean(-1, keepdim=True)
        before = torch.cat([frames[..., :1], frames[..., :-1]], -1)
        return torch.fft.rfft(frames.sub(before, alpha=_PRE_EMPHASIS).mul_(self.window), _FFT_SAMPLES)

    def _power_by_convolution(self, waveforms: Tensor) -> Tensor:
        """Every step up to the spectrum is linear, so the spectra of unit impulses are a convolution's taps."""
        taps = self._spectrum(torch.eye(_WINDOW_SAMPLES, dtype=torch.float64)).numpy().T[:, None]
        real, imaginary = (
            F.conv1d(waveforms[:, None], torch.from_numpy(part.astype(np.float32, order="C")), stride=self.settings.hop)
            for part in (taps.real, taps.imag)
        )
        return (real * real + imaginary * imaginary).transpose(1, 2)


def _taper(name: str) -> np.ndarray:
    if name == "hamming":
        return np.hamming(_WINDOW_SAMPLES)
    return np.hanning(_WINDOW_SAMPLES) ** (_POVEY_EXPONENT if name == "povey" else 1)


def _filters(bands: int) -> np.ndarray:
    """(bins, bands). Unlike HTK's, these triangles have straight sides on the mel scale."""
    low, high = np.log1p(np.array([_LOW_HZ, SAMPLE_RATE / 2]) / 700)
    centres, spacing = np.linspace(low, high, bands + 2, retstep=True)
    bins = np.log1p(np.fft.rfftfreq(_FFT_SAMPLES, 1 / SAMPLE_RATE) / 700)
    return np.maximum(0, 1 - np.abs(bins[:, None] - centres[1:-1]) / spacing)
