"""Logistic regression on the mean and deviation of a log-mel spectrum: hard to beat on a few hundred clips."""

import numpy as np
import torch
from torch import Tensor, nn

from wavesmith.audio.decode import LOWEST_SOUND_RATE
from wavesmith.metrics.linear_head import logistic_head
from wavesmith.nn.frontends.mel import LogMel, MelSettings
from wavesmith.nn.padding import frame_mask
from wavesmith.nn.pooling import statistics_pooling

_MEL = MelSettings(bands=64, window=512, low_hz=20, scale="htk", floor=1e-6, subtract_mean=0)


class SpectrumModel(nn.Module):
    """It is fitted at once, not trained, so its numbers are buffers."""

    weight: Tensor
    bias: Tensor

    def __init__(self, classes: int, rate: int, is_levelled: bool = False) -> None:
        super().__init__()
        mel = _MEL if rate >= LOWEST_SOUND_RATE else _MEL.model_copy(update=_MEL.at_rate(rate) | {"sample_rate": rate})
        self.features = LogMel(mel.model_copy(update={"unit_level": is_levelled}))
        self.register_buffer("weight", torch.zeros(2 * mel.bands, classes))
        self.register_buffer("bias", torch.zeros(classes))

    def describe(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        features, frames = self.features(waveforms, lengths)
        return statistics_pooling(features, frame_mask(features, frames), 1e-4)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.describe(waveforms, lengths) @ self.weight + self.bias

    def fit(self, descriptions: np.ndarray, labels: np.ndarray, class_weights: np.ndarray) -> None:
        """Every class must be among the labels."""
        head = logistic_head(descriptions.astype(float), labels, class_weights[labels], least_deviation=1e-3)
        weight = (head.weight * head.scale).T
        self.weight.copy_(torch.from_numpy(weight))
        self.bias.copy_(torch.from_numpy(head.bias - head.mean @ weight))
