"""Transformers on patches of a spectrogram, at a clip's own length.

AST is from Gong et al., arXiv 2104.01778, and CED from Dinkel et al., arXiv 2308.11957.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.errors import WavesmithError
from wavesmith.nn.encoders.base import FrameEncoder, Frames
from wavesmith.nn.encoders.transformer import Stem, Transformer, TransformerSettings
from wavesmith.nn.padding import frame_mask, masked

_AST_SUMMARY_TOKENS = 2
"""Those of the class and of distillation."""


class PatchSettings(TransformerSettings):
    patch: int = Field(16, ge=1, le=64)
    """The side of a patch, in frames and in bands."""
    time_stride: int = Field(10, ge=1, le=64)
    """Frames between patches."""
    band_stride: int = Field(10, ge=1, le=64)
    """Bands between patches."""
    positions: int = Field(101, ge=1, le=10_000)
    """The time steps in the table of position embeddings, which repeats for a longer clip."""

    @property
    def frame_stride(self) -> int:
        return self.time_stride


class AstSettings(PatchSettings):
    kind: Literal["ast"] = "ast"
    """The Audio Spectrogram Transformer. A frame is the mean of a column of patches. Other kinds have other keys."""

    def build(self, inputs: int) -> FrameEncoder:
        return Transformer(self, PatchStem(inputs, self, _AST_SUMMARY_TOKENS))


class CedSettings(PatchSettings):
    kind: Literal["ced"] = "ced"
    """CED, a small transformer for sounds. A frame is the mean of a column of patches. Other kinds have other keys."""

    def build(self, inputs: int) -> FrameEncoder:
        return Transformer(self, CedStem(inputs, self))


class PatchStem(Stem):
    """Tokens go column by column, so that a batch's padding is at their end."""

    def __init__(self, bands: int, settings: PatchSettings, summary_tokens: int) -> None:
        super().__init__()
        if bands < settings.patch:
            raise WavesmithError(f"encoder.patch is {settings.patch}, and the features have only {bands} bands.")
        self.summary_tokens = summary_tokens
        self.settings = settings
        self.rows = (bands - settings.patch) // settings.band_stride + 1
        self.patches = nn.Conv2d(1, settings.width, settings.patch, (settings.time_stride, settings.band_stride))
        self.summary = nn.Parameter(0.02 * torch.randn(summary_tokens, settings.width)) if summary_tokens else None
        self.positions = nn.Parameter(0.02 * torch.randn(settings.positions, self.rows, settings.width))

    def forward(self, features: Tensor, lengths: Tensor | None) -> Frames:
        patch = self.settings.patch
        kept = torch.as_tensor(features.shape[1]).clamp(min=patch)  # a clip shorter than a patch is filled up
        features = F.pad(masked(features, frame_mask(features, lengths)), (0, 0, 0, patch))[:, :kept]
        grid = self.patches(features[:, None]).permute(0, 2, 3, 1)
        places = torch.arange(grid.shape[1], device=grid.device) % len(self.positions)
        tokens = (grid + self.positions[places]).flatten(1, 2)
        if self.summary is not None:
            tokens = torch.cat([self.summary.expand(tokens.shape[0], -1, -1), tokens], 1)
        if lengths is None:
            return tokens, None
        columns = (lengths - patch).clamp(min=0) // self.settings.time_stride + 1
        return tokens, self.summary_tokens + self.rows * columns

    def as_frames(self, tokens: Tensor, lengths: Tensor | None) -> Frames:
        frames = tokens[:, self.summary_tokens :].reshape(tokens.shape[0], -1, self.rows, tokens.shape[2]).mean(2)
        return frames, None if lengths is None else (lengths - self.summary_tokens) // self.rows


class CedStem(PatchStem):
    """It standardises each band first, with the statistics of the data that it was trained on."""

    band_scale: Tensor
    band_offset: Tensor

    def __init__(self, bands: int, settings: CedSettings) -> None:
        super().__init__(bands, settings, summary_tokens=0)
        self.register_buffer("band_scale", torch.ones(bands))
        self.register_buffer("band_offset", torch.zeros(bands))

    def forward(self, features: Tensor, lengths: Tensor | None) -> Frames:
        return super().forward(features * self.band_scale + self.band_offset, lengths)
