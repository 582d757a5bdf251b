"""The Audio Spectrogram Transformer, AST (Gong et al., arXiv 2104.01778), on a clip's own length."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.errors import WavesmithError
from wavesmith.nn.encoders.base import FrameEncoder, Frames
from wavesmith.nn.encoders.transformer import Stem, Transformer, TransformerSettings
from wavesmith.nn.padding import frame_mask, masked

_SUMMARY_TOKENS = 2
"""Those of the class and of distillation."""


class AstSettings(TransformerSettings):
    kind: Literal["ast"] = "ast"
    """The Audio Spectrogram Transformer. A frame is the mean of a column of patches. Other kinds have other keys."""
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

    def build(self, inputs: int) -> FrameEncoder:
        if inputs < self.patch:
            raise WavesmithError(f"encoder.patch is {self.patch}, and the features have only {inputs} bands.")
        return Transformer(self, PatchStem(inputs, self))


class PatchStem(Stem):
    """Tokens go column by column, so that a batch's padding is at their end."""

    def __init__(self, bands: int, settings: AstSettings) -> None:
        super().__init__()
        self.settings = settings
        self.rows = (bands - settings.patch) // settings.band_stride + 1
        self.patches = nn.Conv2d(1, settings.width, settings.patch, (settings.time_stride, settings.band_stride))
        self.summary = nn.Parameter(0.02 * torch.randn(_SUMMARY_TOKENS, settings.width))
        self.positions = nn.Parameter(0.02 * torch.randn(settings.positions, self.rows, settings.width))

    def forward(self, features: Tensor, lengths: Tensor | None) -> Frames:
        patch = self.settings.patch
        kept = torch.as_tensor(features.shape[1]).clamp(min=patch)  # a clip shorter than a patch is filled up
        features = F.pad(masked(features, frame_mask(features, lengths)), (0, 0, 0, patch))[:, :kept]
        grid = self.patches(features[:, None]).permute(0, 2, 3, 1)
        places = torch.arange(grid.shape[1], device=grid.device) % len(self.positions)
        tokens = (grid + self.positions[places]).flatten(1, 2)
        tokens = torch.cat([self.summary.expand(tokens.shape[0], -1, -1), tokens], 1)
        if lengths is None:
            return tokens, None
        columns = (lengths - patch).clamp(min=0) // self.settings.time_stride + 1
        return tokens, _SUMMARY_TOKENS + self.rows * columns

    def as_frames(self, tokens: Tensor, lengths: Tensor | None) -> Frames:
        frames = tokens[:, _SUMMARY_TOKENS:].reshape(tokens.shape[0], -1, self.rows, tokens.shape[2]).mean(2)
        return frames, None if lengths is None else (lengths - _SUMMARY_TOKENS) // self.rows
