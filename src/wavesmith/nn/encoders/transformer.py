"""What Whisper, wav2vec 2.0 and AST share: a stem that makes tokens, then transformer layers.

These are our own modules, so that a stored model does not hang on the weight names of a `transformers` release.
"""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn

from wavesmith.nn.attention import RelativePositionBias, SelfAttention
from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames
from wavesmith.nn.padding import frame_mask
from wavesmith.settings import AUTO, Auto

_MIX_GAIN = 20
"""Lets the mix move at the low learning rates that fine-tuning needs."""
_LAYER_NUMBER = re.compile(r"layers\.([0-9]+)\.")


class TransformerSettings(AudioEncoderSettings):
    sample_rate = 16_000
    width: int = Field(384, ge=2, le=4096)
    """The size of a token."""
    heads: int = Field(6, ge=1, le=64)
    """The number of attention heads."""
    feedforward: int = Field(1536, ge=1, le=16_384)
    """The width of each layer's feed-forward part."""
    layers: int = Field(4, ge=1, le=64)
    """Transformer layers. Fewer than the --init model has keeps its lowest."""
    epsilon: PositiveFloat = 1e-5
    """What layer normalisation adds to the variance."""
    output: Literal["last", "mix", "stack"] | Auto = AUTO
    """What the encoder puts out: the last layer, a learned mix of all layers (as in SUPERB), or all of them side by
    side. auto is the last, until a task chooses."""

    @property
    def frame_size(self) -> int:
        return self.width * (self.layers if self.output == "stack" else 1)

    @property
    def layer_count(self) -> int:
        return self.layers

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class Stem(nn.Module):
    @abstractmethod
    def forward(self, features: Tensor, lengths: Tensor | None) -> Frames:
        """Tokens, with their positions added."""

    def as_frames(self, tokens: Tensor, lengths: Tensor | None) -> Frames:
        return tokens, lengths


class TransformerLayer(nn.Module):
    def __init__(self, settings: TransformerSettings, pre_norm: bool, gated_bias: bool) -> None:
        super().__init__()
        self.pre_norm = pre_norm
        self.attention = SelfAttention(settings.width, settings.heads, gated_bias)
        self.attention_norm = nn.LayerNorm(settings.width, settings.epsilon)
        self.up = nn.Linear(settings.width, settings.feedforward)
        self.down = nn.Linear(settings.feedforward, settings.width)
        self.feedforward_norm = nn.LayerNorm(settings.width, settings.epsilon)

    def forward(self, x: Tensor, mask: Tensor | None, position_bias: Tensor | None) -> Tensor:
        if self.pre_norm:
            x = x + self.attention(self.attention_norm(x), mask, position_bias)
            return x + self.down(F.gelu(self.up(self.feedforward_norm(x))))
        x = self.attention_norm(x + self.attention(x, mask, position_bias))
        return self.feedforward_norm(x + self.down(F.gelu(self.up(x))))


class Transformer(FrameEncoder):
    def __init__(
        self,
        settings: TransformerSettings,
        stem: Stem,
        pre_norm: bool = True,
        position_bias: RelativePositionBias | None = None,
    ) -> None:
        """With `pre_norm`, `norm` comes after the last layer, and otherwise before the first."""
        super().__init__()
        self.settings = settings
        self.pre_norm = pre_norm
        self.stem = stem
        self.position_bias = position_bias
        self.layers = nn.ModuleList(
            TransformerLayer(settings, pre_norm, position_bias is not None) for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(settings.width, settings.epsilon)
        self.mix = nn.Parameter(torch.zeros(settings.layers)) if settings.output == "mix" else None
        if pre_norm and settings.output in ("mix", "stack"):
            self.norm.requires_grad_(False)  # it goes unused, and distributed training would wait for its gradient

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        tokens, lengths = self.stem(features, lengths)
        states = self._hidden_states(tokens, lengths)
        if self.settings.output in ("last", AUTO):
            *_, last = states
            return self.stem.as_frames(self.norm(last) if self.pre_norm else last, lengths)
        # The layers' scales differ a hundredfold.
        normalised = [F.layer_norm(state, (self.settings.width,)) for state in states]
        if self.mix is None:
            return self.stem.as_frames(torch.cat(normalised, 2), lengths)
        return self.stem.as_frames(torch.stack(normalised, 3) @ (_MIX_GAIN * self.mix).softmax(0), lengths)

    def named_parts(self) -> Mapping[str, list[nn.Parameter]]:
        return {} if self.mix is None else {"mix": [self.mix]}

    def top_layers(self, count: int) -> list[nn.Module]:
        return list(self.layers[len(self.layers) - count :])

    def adapted(self, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        def is_kept(name: str) -> bool:
            layer = _LAYER_NUMBER.match(name)
            return name != "mix" and not (layer and int(layer[1]) >= len(self.layers))

        kept = {name: array for name, array in weights.items() if is_kept(name)}
        if self.mix is None:
            return kept
        return kept | {"mix": weights.get("mix", np.zeros(len(self.layers), np.float32))[: len(self.layers)]}

    def _hidden_states(self, x: Tensor, lengths: Tensor | None) -> Iterator[Tensor]:
        mask = frame_mask(x, lengths)
        position_bias = None if self.position_bias is None else self.position_bias(x)
        x = x if self.pre_norm else self.norm(x)
        for layer in self.layers:
            x = layer(x, mask, position_bias)
            yield x
