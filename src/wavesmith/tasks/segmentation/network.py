"""PyanNet (Bredin and Laurent, 2021), with the powerset output of Plaquet and Bredin, 2023."""

from itertools import pairwise

import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from wavesmith.models.store import SavedModel
from wavesmith.settings import Section

FILTERS = 80
FILTER_TAPS = 251
_CHANNELS = 60
_KERNEL = 5
_POOL = 3


class PyanNetSettings(Section):
    stride: PositiveInt = 10
    """Of the band-pass filters, in samples."""
    hidden: PositiveInt = 128
    layers: PositiveInt = 4
    linear: tuple[PositiveInt, ...] = (128, 128)
    classes: PositiveInt = 7

    @property
    def frame_samples(self) -> int:
        return self.stride * _POOL**3

    @property
    def receptive_samples(self) -> int:
        size = 1
        for kernel in (_KERNEL, _KERNEL):
            size = size * _POOL + kernel - 1
        return (size * _POOL - 1) * self.stride + FILTER_TAPS


class SegmentationSettings(Section):
    encoder: PyanNetSettings


class PyanNet(nn.Module):
    """(batch, samples) to (batch, frames, classes) of log probabilities. SincNet's filters are stored as taps."""

    def __init__(self, settings: PyanNetSettings) -> None:
        super().__init__()
        self.level = nn.InstanceNorm1d(1, affine=True)
        self.filters = nn.Conv1d(1, FILTERS, FILTER_TAPS, settings.stride, bias=False)
        self.convolutions = nn.ModuleList(nn.Conv1d(inputs, _CHANNELS, _KERNEL) for inputs in (FILTERS, _CHANNELS))
        self.norms = nn.ModuleList(nn.InstanceNorm1d(size, affine=True) for size in (FILTERS, _CHANNELS, _CHANNELS))
        self.lstm = nn.LSTM(_CHANNELS, settings.hidden, settings.layers, batch_first=True, bidirectional=True)
        sizes = (2 * settings.hidden, *settings.linear)
        self.linear = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.classifier = nn.Linear(sizes[-1], settings.classes)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        assert lengths is None, "chunks are of one length"
        frames = self._pooled(self.filters(self.level(waveforms[:, None])).abs_(), 0)
        for stage, convolution in enumerate(self.convolutions, 1):
            frames = self._pooled(convolution(frames), stage)
        frames, _ = self.lstm(frames.transpose(1, 2))
        for layer in self.linear:
            frames = F.leaky_relu(layer(frames))
        return self.classifier(frames).log_softmax(-1)

    def _pooled(self, frames: Tensor, stage: int) -> Tensor:
        return F.leaky_relu(self.norms[stage](F.max_pool1d(frames, _POOL)))


def build(saved: SavedModel) -> PyanNet:
    return PyanNet(saved.card.tables(SegmentationSettings, saved.folder).encoder)
