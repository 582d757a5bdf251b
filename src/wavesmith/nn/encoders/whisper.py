"""Whisper's encoder (Radford et al., arXiv 2212.04356), on a clip's own length rather than on 30 s."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.encoders.base import FrameEncoder, Frames
from wavesmith.nn.encoders.transformer import Stem, Transformer, TransformerSettings
from wavesmith.nn.layers import TimeConv

_STRIDE = 2
_UNIT_DB = 40
"""Whisper reads (log10(power) + 4) / 4."""


class WhisperSettings(TransformerSettings):
    is_padded = True
    kind: Literal["whisper"] = "whisper"
    """Whisper's encoder. Other kinds have other keys."""
    positions: int = Field(1500, ge=1, le=10_000)
    """The length of the table of position embeddings, which repeats for a longer clip."""

    @property
    def frame_stride(self) -> int:
        return _STRIDE

    def build(self, inputs: int) -> FrameEncoder:
        return Transformer(self, WhisperStem(inputs, self))


class WhisperStem(Stem):
    positions: Tensor

    def __init__(self, bands: int, settings: WhisperSettings) -> None:
        super().__init__()
        self.first = TimeConv(bands, settings.width, 3)
        self.second = TimeConv(settings.width, settings.width, 3, stride=_STRIDE)
        self.register_buffer("positions", nn.init.normal_(torch.empty(settings.positions, settings.width), std=0.02))

    def forward(self, decibels: Tensor, lengths: Tensor | None) -> Frames:
        lengths = None if lengths is None else lengths - 1  # Whisper drops the last frame
        x = F.gelu(self.first(decibels[:, :-1] / _UNIT_DB + 1, lengths))
        x = F.gelu(self.second(x, lengths))
        places = torch.arange(x.shape[1], device=x.device) % len(self.positions)
        return x + self.positions[places], None if lengths is None else (lengths - 1) // _STRIDE + 1
