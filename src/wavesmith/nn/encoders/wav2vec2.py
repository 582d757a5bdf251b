"""wav2vec 2.0 (arXiv 2006.11477), and HuBERT and WavLM, which have its form."""

import math
from typing import Annotated, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from wavesmith.nn.attention import RelativePositionBias
from wavesmith.nn.encoders.base import FrameEncoder, Frames
from wavesmith.nn.encoders.transformer import Stem, Transformer, TransformerSettings
from wavesmith.nn.padding import frame_mask, masked, masked_mean
from wavesmith.nn.tracing import constant, exporting
from wavesmith.settings import Size

_WAVEFORM_EPSILON = 1e-7
_NORM_EPSILON = 1e-5
Taps = Annotated[int, Field(ge=1, le=1024)]


class Wav2Vec2Settings(TransformerSettings):
    input_kinds = ("waveform",)
    kind: Literal["wav2vec2"] = "wav2vec2"
    """wav2vec 2.0, HuBERT or WavLM. Other kinds have other keys."""
    standardise: bool = True
    """Whether each clip is first brought to zero mean and unit variance."""
    conv_channels: tuple[Size, ...] = Field((512,) * 7, min_length=1, max_length=16)
    """The channels of each convolution over the samples."""
    conv_widths: tuple[Taps, ...] = (10, 3, 3, 3, 3, 2, 2)
    """The kernel size of each convolution over the samples."""
    conv_strides: tuple[Taps, ...] = (5, 2, 2, 2, 2, 2, 2)
    """The stride of each convolution over the samples."""
    conv_bias: bool = False
    """Whether the convolutions over the samples have biases."""
    conv_norm: Literal["group", "layer"] = "group"
    """group normalises the first convolution over time, and layer each one over its channels."""
    projection_norm: bool = True
    """Whether the convolutions' output is normalised before its projection."""
    position_width: Taps = 128
    """The kernel size of the convolution that gives the position embeddings."""
    position_groups: Size = 16
    """The groups of the convolution that gives the position embeddings."""
    pre_norm: bool = False
    """Whether a layer normalises before its parts, as in the large models, rather than after."""
    position_buckets: int = Field(0, ge=0, le=4096, multiple_of=4)
    """WavLM's buckets of relative position. 0 is none."""
    position_reach: int = Field(800, ge=2, le=100_000)
    """The distance, in frames, of the furthest bucket."""

    @property
    def frame_stride(self) -> int:
        return math.prod(self.conv_strides)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if not len(self.conv_channels) == len(self.conv_widths) == len(self.conv_strides):
            raise ValueError("conv_channels, conv_widths and conv_strides must be equally long")
        if self.width % self.position_groups or self.position_reach <= self.position_buckets // 4:
            raise ValueError("position_groups must divide width, and position_reach exceed position_buckets / 4")
        return self

    def build(self, inputs: int) -> FrameEncoder:
        buckets = self.position_buckets
        bias = RelativePositionBias(self.heads, buckets, self.position_reach) if buckets else None
        return Transformer(self, Wav2Vec2Stem(self), self.pre_norm, bias)


def _standardised(x: Tensor, lengths: Tensor | None, epsilon: float) -> Tensor:
    """Each channel, over its clip's real frames."""
    mask = frame_mask(x, lengths)
    centred = x - masked_mean(x, mask)
    return centred * (masked_mean(centred * centred, mask) + epsilon).rsqrt()


class SampleConv(nn.Module):
    """No padding, so a real frame never sees what follows its clip."""

    def __init__(self, settings: Wav2Vec2Settings, number: int) -> None:
        super().__init__()
        inputs, outputs = (1, *settings.conv_channels)[number : number + 2]
        self.width = settings.conv_widths[number]
        self.stride = settings.conv_strides[number]
        self.conv = nn.Conv1d(inputs, outputs, self.width, self.stride, bias=settings.conv_bias)
        self.is_over_time = settings.conv_norm == "group"
        self.norm = None if self.is_over_time and number else nn.LayerNorm(outputs, _NORM_EPSILON)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Frames:
        x = self._convolve(x)
        lengths = None if lengths is None else (lengths - self.width) // self.stride + 1
        if self.norm is not None and self.is_over_time:
            x = torch.addcmul(self.norm.bias, _standardised(x.float(), lengths, _NORM_EPSILON), self.norm.weight)
        elif self.norm is not None:
            x = self.norm(x)
        return F.gelu(x), lengths

    def _convolve(self, x: Tensor) -> Tensor:
        conv = self.conv
        if exporting():  # as a product, which has a fast integer kernel
            span = self.width - 1
            taps = torch.cat([x[:, tap : tap - span or None : self.stride] for tap in range(self.width)], 2)
            return F.linear(taps, constant(conv.weight.transpose(1, 2).flatten(1)), conv.bias)
        image = x[:, None].permute(0, 3, 1, 2)  # channels last, as oneDNN and cuDNN like them
        return F.conv2d(image, conv.weight[:, :, None], conv.bias, (1, self.stride)).permute(0, 2, 3, 1).squeeze(1)


class Wav2Vec2Stem(Stem):
    def __init__(self, settings: Wav2Vec2Settings) -> None:
        super().__init__()
        self.standardise = settings.standardise
        self.convs = nn.ModuleList(SampleConv(settings, number) for number in range(len(settings.conv_channels)))
        channels = settings.conv_channels[-1]
        self.norm = nn.LayerNorm(channels, settings.epsilon) if settings.projection_norm else nn.Identity()
        self.projection = nn.Linear(channels, settings.width)
        taps = settings.position_width
        self.positions = nn.Conv1d(settings.width, settings.width, taps, groups=settings.position_groups)
        self.position_padding = (taps // 2, (taps - 1) // 2)

    def forward(self, samples: Tensor, lengths: Tensor | None) -> Frames:
        x = _standardised(samples, lengths, _WAVEFORM_EPSILON) if self.standardise else samples
        for conv in self.convs:
            x, lengths = conv(x, lengths)
        x = self.projection(self.norm(x))
        x = masked(x, frame_mask(x, lengths))
        return x + F.gelu(self.positions(F.pad(x.transpose(1, 2), self.position_padding))).transpose(1, 2), lengths
