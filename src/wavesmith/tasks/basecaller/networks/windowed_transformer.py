"""A basecaller's transformer: convolutions, layers that attend within a window, then upsampling.

Residuals follow DeepNorm (Wang et al., 2022), positions RoFormer (Su et al., 2021), and gates SwiGLU (Shazeer, 2020).
"""

import math
from typing import ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator
from torch import Tensor, nn

from wavesmith.nn.encoders.base import EncoderSettings, FrameEncoder, Frames
from wavesmith.nn.frontends.base import InputKind
from wavesmith.nn.tracing import exporting
from wavesmith.tasks.basecaller.networks.serial import Convolution

_QUERY_BLOCK = 128
_EPSILON = 1e-5


class WindowedTransformerSettings(EncoderSettings):
    input_kinds: ClassVar[tuple[InputKind, ...]] = ("current",)
    kind: Literal["transformer"] = "transformer"
    """Convolutions, then attention within a window. Other kinds have other keys."""
    convolutions: tuple[Convolution, ...] = Field(min_length=1, max_length=16)
    """Each has size, width, stride, activation, norm and bias. The last one's size is that of a token."""
    depth: int = Field(18, ge=1, le=64)
    """The number of transformer layers."""
    heads: int = Field(8, ge=1, le=64)
    """The number of attention heads."""
    feedforward: int = Field(2048, ge=1, le=16_384)
    """The width of each layer's feed-forward part."""
    window: tuple[NonNegativeInt, NonNegativeInt] = (127, 128)
    """How many tokens each token attends to, before it and after it."""
    deepnorm_alpha: PositiveFloat | None = None
    """Multiplies each residual. Unset is the fourth root of twice the depth."""
    rotary_base: PositiveFloat = 10_000.0
    """The base of the wavelengths of the rotary position embedding (RoPE)."""
    upsample: int = Field(2, ge=1, le=16)
    """The frames that each token becomes."""

    @property
    def frame_size(self) -> int:
        return self.convolutions[-1].size

    @property
    def token_stride(self) -> int:
        return math.prod(layer.stride for layer in self.convolutions)

    @property
    def frame_stride(self) -> int:
        return self.token_stride // self.upsample

    @property
    def residual_gain(self) -> float:
        return self.deepnorm_alpha or (2 * self.depth) ** 0.25

    @property
    def initial_gain(self) -> float:
        """DeepNorm's beta."""
        return (8 * self.depth) ** -0.25

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.frame_size % (2 * self.heads):
            raise ValueError("the last convolution's size must be a multiple of twice the heads")
        if self.token_stride % self.upsample:
            raise ValueError("upsample must divide the product of the strides")
        return self

    def build(self, inputs: int) -> FrameEncoder:
        return WindowedTransformer(self)


def windowed_attention(queries: Tensor, keys: Tensor, values: Tensor, window: tuple[int, int]) -> Tensor:
    """All are (batch, heads, tokens, size). A block of queries meets only the keys in its reach, so cost is linear."""
    before, after = window
    places = torch.arange(queries.shape[2], device=queries.device)

    def attend(asking: slice, asked: slice) -> Tensor:
        offsets = places[None, asked] - places[asking, None]
        mask = (offsets >= -before) & (offsets <= after)
        return F.scaled_dot_product_attention(queries[:, :, asking], keys[:, :, asked], values[:, :, asked], mask)

    if exporting():  # a traced loop would fix the length
        return attend(slice(None), slice(None))
    blocks = [
        attend(slice(start, start + _QUERY_BLOCK), slice(max(0, start - before), start + _QUERY_BLOCK + after))
        for start in range(0, len(places), _QUERY_BLOCK)
    ]
    return torch.cat(blocks, 2)


def _rotated(x: Tensor, angles: Tensor) -> Tensor:
    """Each channel of a head's first half pairs with one of its second."""
    first, second = x.chunk(2, 3)
    cosines = angles.cos()
    sines = angles.sin()
    return torch.cat([first * cosines - second * sines, first * sines + second * cosines], 3).to(x.dtype)


class _RmsNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        if exporting():  # the graph's operator set has none
            return x * (x.square().mean(2, keepdim=True) + _EPSILON).rsqrt() * self.weight
        return super().forward(x.float())


class _Layer(nn.Module):
    def __init__(self, settings: WindowedTransformerSettings) -> None:
        super().__init__()
        size = settings.frame_size
        self.settings = settings
        self.query_key_value = nn.Linear(size, 3 * size, bias=False)
        self.output = nn.Linear(size, size)
        self.up = nn.Linear(size, 2 * settings.feedforward, bias=False)
        self.down = nn.Linear(settings.feedforward, size, bias=False)
        self.attention_norm = _RmsNorm(size, _EPSILON)
        self.feedforward_norm = _RmsNorm(size, _EPSILON)
        query_key, value = self.query_key_value.weight.detach().split(2 * size)
        nn.init.xavier_normal_(query_key)
        for weight in (value, self.output.weight, self.up.weight, self.down.weight):
            nn.init.xavier_normal_(weight, settings.initial_gain)

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        settings = self.settings
        parts = self.query_key_value(x).view(x.shape[0], x.shape[1], 3, settings.heads, -1)
        queries, keys, values = parts.permute(2, 0, 3, 1, 4).unbind()
        attended = windowed_attention(_rotated(queries, angles), _rotated(keys, angles), values, settings.window)
        x = self.attention_norm(self.output(attended.transpose(1, 2).flatten(2)) + settings.residual_gain * x)
        hidden, gates = self.up(x).chunk(2, 2)
        return self.feedforward_norm(self.down(hidden * F.silu(gates)) + settings.residual_gain * x)


class WindowedTransformer(FrameEncoder):
    def __init__(self, settings: WindowedTransformerSettings) -> None:
        super().__init__()
        size = settings.frame_size
        sizes = [1, *(layer.size for layer in settings.convolutions)]
        self.settings = settings
        self.convolutions = nn.Sequential(*map(Convolution.build, settings.convolutions, sizes))
        self.layers = nn.ModuleList(_Layer(settings) for _ in range(settings.depth))
        self.upsample = nn.Linear(size, settings.upsample * size)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        settings = self.settings
        x = self.convolutions(features)
        pairs = settings.frame_size // settings.heads // 2
        frequencies = settings.rotary_base ** (torch.arange(pairs, device=x.device) / -pairs)
        angles = torch.arange(x.shape[1], device=x.device)[:, None] * frequencies
        for layer in self.layers:
            x = layer(x, angles)
        frames = self.upsample(x).view(x.shape[0], -1, settings.frame_size)
        # The last token may reach past the signal's end.
        return frames[:, : (features.shape[1] + settings.frame_stride - 1) // settings.frame_stride], None
