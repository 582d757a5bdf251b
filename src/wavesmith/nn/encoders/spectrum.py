"""`spectrum`, the built-in encoder: statistics of a log-mel spectrogram. It has no weights, and ignores loudness."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.errors import WavesmithError
from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames, Readout
from wavesmith.nn.padding import frame_mask, masked, masked_mean
from wavesmith.nn.pooling import Pooling

BANDS = 64
_UNIT_DB = 10
_SMOOTHED_FRAMES = 4
_MARGIN = 0.7
"""Steady noise seldom rises more than 7 dB over its floor."""
_LAGS = (1, 2, 4, 8, 16, 32)
"""In frames."""
_SLOPES = ((1, 1), (1, -1), (2, 1), (2, -1))
"""Steps in time and in frequency."""


class SpectrumSettings(AudioEncoderSettings):
    is_trainable = False
    kind: Literal["spectrum"] = "spectrum"
    """Statistics of 64 mel bands, with no weights. `--init spectrum` chooses it. Other kinds have other keys."""

    @property
    def frame_size(self) -> int:
        return 2 * BANDS

    @property
    def frame_stride(self) -> int:
        return 1

    def build(self, inputs: int) -> FrameEncoder:
        if inputs != BANDS:
            raise WavesmithError(f"The encoder spectrum reads {BANDS} bands, and features.bands is {inputs}.")
        return SpectrumFrames()

    def build_readout(self) -> Readout:
        return Readout(SpectrumStatistics(), nn.Identity(), BANDS * 4 + BANDS // 2 * (len(_LAGS) + len(_SLOPES) + 1))


class SpectrumFrames(FrameEncoder):
    """Each band's level over that of the whole clip, and then over the band's own background."""

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        mask = frame_mask(features, lengths)
        levels = features / _UNIT_DB
        means = masked_mean(levels, mask)
        background = masked_mean(levels.minimum(means), mask)
        return torch.cat([levels - means.mean(2, keepdim=True), levels - background], 2), lengths


class SpectrumStatistics(Pooling):
    """Each band's mean, deviation, peak and activity, and how fast its sounds change in time and in frequency."""

    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        mask = frame_mask(frames, lengths)
        levels, rises = masked(frames.float(), mask).chunk(2, 2)
        mean = masked_mean(levels, mask)
        deviation = (masked_mean((levels - mean).square(), mask) + 1e-6).sqrt()
        # However short a call is, it sets the peaks of its bands.
        smoothed = torch.stack([_delayed(rises, lag) for lag in range(_SMOOTHED_FRAMES)]).mean(0)
        peak = masked(smoothed, mask).amax(1, keepdim=True).relu()
        sounds = (rises - _MARGIN).relu()
        activity = (masked_mean(sounds.square(), mask) + 1e-6) ** 0.25
        earlier = [_delayed(sounds, lag) for lag in _LAGS]
        earlier += [_delayed(sounds, lag).roll(bands, 2) for lag, bands in _SLOPES]
        earlier.append(sounds.roll(2, 2))
        energy = _in_pairs(masked_mean(sounds.square(), mask)) + 1e-3
        likeness = [_in_pairs(masked_mean(sounds * other, mask)) / energy for other in earlier]
        return torch.cat([mean, deviation, peak, activity, *likeness], 2)[:, 0]


def _delayed(frames: Tensor, lag: int) -> Tensor:
    return F.pad(frames, (0, 0, lag, 0))[:, : frames.shape[1]]


def _in_pairs(bands: Tensor) -> Tensor:
    return bands[:, :, 0::2] + bands[:, :, 1::2]
