"""What a network does to audio before its front end: resampling, levelling and padding."""

import math
from fractions import Fraction

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.frontends.base import FrontEnd
from wavesmith.nn.frontends.mel import unit_level
from wavesmith.nn.frontends.stft import without_padding
from wavesmith.settings import Section

_LEVEL = 0.05
"""A root mean square of -26 dB below full scale, the nominal level of speech (ITU-T P.56)."""
_ZERO_CROSSINGS = 16
_KAISER_BETA = 9.0
_CUTOFF = 0.97
"""As a share of the lower rate's Nyquist frequency."""
_LONGEST_STRIDE = 1000


class InputSettings(Section):
    level: bool = False
    """Whether each window is first brought to one loudness, so that quiet recordings work like loud ones."""
    pad_seconds: float = Field(0.0, ge=0, le=30)
    """For Whisper, which was trained on padded audio: a shorter window is padded with silence to this length."""


class Resampler(nn.Module):
    """Polyphase resampling with a Kaiser-windowed sinc, as one strided convolution."""

    filters: Tensor

    def __init__(self, from_rate: int, to_rate: int) -> None:
        super().__init__()
        # Rates with no large common factor would need gigabytes of filters. A ratio this close cannot be heard.
        ratio = Fraction(to_rate, from_rate).limit_denominator(_LONGEST_STRIDE)
        self.up = ratio.numerator
        self.down = ratio.denominator
        cutoff = _CUTOFF * min(1, self.up / self.down)
        self.reach = math.ceil(_ZERO_CROSSINGS / cutoff)
        distances = np.arange(-self.reach, self.reach + self.down) - np.arange(self.up)[:, None] * self.down / self.up
        inside = np.clip(1 - (distances / self.reach) ** 2, 0, None)
        taper = np.i0(_KAISER_BETA * np.sqrt(inside)) / np.i0(_KAISER_BETA) * (inside > 0)
        filters = cutoff * np.sinc(cutoff * distances) * taper
        self.register_buffer("filters", torch.from_numpy(filters[:, None]).float(), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        padded = F.pad(without_padding(waveforms, lengths), (self.reach, self.reach + self.down))
        phases = F.conv1d(padded[:, None], self.filters, stride=self.down)
        resampled = phases.transpose(1, 2).flatten(1)[:, : waveforms.shape[1] * self.up // self.down]
        if lengths is None:
            return resampled, None
        lengths = lengths * self.up // self.down
        return without_padding(resampled, lengths), lengths


class Listening(FrontEnd):
    """Another front end, after the resampling, levelling and padding that its audio needs."""

    def __init__(
        self, front_end: FrontEnd, from_rate: int, to_rate: int, is_levelled: bool, least_samples: int
    ) -> None:
        super().__init__()
        self.features = front_end
        self.size = front_end.size
        self.gives_spectrum = front_end.gives_spectrum
        self.is_logarithmic = front_end.is_logarithmic
        self.resampler = Resampler(from_rate, to_rate) if from_rate != to_rate else None
        self.is_levelled = is_levelled
        self.least_samples = least_samples

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        with torch.autocast(waveforms.device.type, enabled=False):
            if self.resampler is not None:
                waveforms, lengths = self.resampler(waveforms, lengths)
            if self.is_levelled:
                waveforms = _LEVEL * unit_level(waveforms, lengths)
        if self.least_samples:
            kept = torch.as_tensor(waveforms.shape[1]).clamp(min=self.least_samples)
            waveforms = F.pad(without_padding(waveforms, lengths), (0, self.least_samples))[:, :kept]
            lengths = None if lengths is None else lengths.clamp(min=self.least_samples)
        return self.features(waveforms, lengths)
