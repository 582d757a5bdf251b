"""A basecaller's encoder as a list of layers: convolutions, then LSTMs in alternating directions."""

import math
from typing import Annotated, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from wavesmith.nn.encoders.base import EncoderSettings, FrameEncoder, LayerStack
from wavesmith.nn.frontends.base import InputKind
from wavesmith.nn.layers import NormedConv, OddWidth, TimeConv
from wavesmith.settings import Section, Size

_ACTIVATIONS = {"none": nn.Identity, "relu": nn.ReLU, "swish": nn.SiLU, "tanh": nn.Tanh}


class Convolution(Section):
    kind: Literal["convolution"] = "convolution"
    size: Size
    """The convolution's output channels."""
    width: OddWidth = 1
    """The convolution's width."""
    stride: int = Field(1, ge=1, le=16)
    """The convolution keeps one frame in this many."""
    activation: Literal["none", "relu", "swish", "tanh"] = "none"
    """The activation function after the convolution: none, relu, swish or tanh."""
    norm: bool = False
    """Whether batch normalisation comes before the activation."""
    bias: bool = True
    """Whether the convolution has biases."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.stride > self.width:
            raise ValueError("a stride beyond the width would skip samples")
        return self

    def build(self, inputs: int) -> nn.Module:
        conv = TimeConv(inputs, self.size, self.width, stride=self.stride, bias=self.bias)
        return nn.Sequential(NormedConv(conv) if self.norm else conv, _ACTIVATIONS[self.activation]())


class Lstm(Section):
    kind: Literal["lstm"] = "lstm"
    size: Size
    """The LSTM's output channels."""
    reverse: bool = False
    """Whether the LSTM runs backwards in time."""
    bias: bool = True
    """Whether the LSTM has biases."""

    def build(self, inputs: int) -> nn.Module:
        return DirectedLstm(inputs, self)


class Clamp(Section):
    kind: Literal["clamp"] = "clamp"
    low: float
    """The least value let through."""
    high: float
    """The greatest value let through."""

    def build(self, inputs: int) -> nn.Module:
        return nn.Hardtanh(self.low, self.high)


class SerialSettings(EncoderSettings):
    input_kinds: ClassVar[tuple[InputKind, ...]] = ("current",)
    kind: Literal["serial"] = "serial"
    """A list of layers. Other kinds have other keys."""
    layers: tuple[Annotated[Convolution | Lstm | Clamp, Field(discriminator="kind")], ...] = Field(max_length=64)
    """Each has a kind: convolution (size, width, stride, activation, norm, bias), lstm (size, reverse, bias), or
    clamp (low, high)."""

    @property
    def frame_stride(self) -> int:
        return math.prod(layer.stride for layer in self.layers if isinstance(layer, Convolution))

    @property
    def frame_size(self) -> int:
        return self._widths[-1]

    def build(self, inputs: int) -> FrameEncoder:
        return LayerStack(*(layer.build(width) for layer, width in zip(self.layers, self._widths, strict=False)))

    @property
    def _widths(self) -> list[int]:
        widths = [1]
        for layer in self.layers:
            widths.append(widths[-1] if isinstance(layer, Clamp) else layer.size)
        return widths


class DirectedLstm(nn.Module):
    def __init__(self, inputs: int, settings: Lstm) -> None:
        super().__init__()
        self.reverse = settings.reverse
        self.lstm = nn.LSTM(inputs, settings.size, bias=settings.bias)
        with torch.no_grad():  # with torch's own start, the signal fades through five layers
            weights = dict(self.lstm.named_parameters())
            for gate in (*weights["weight_ih_l0"].chunk(4), *weights["weight_hh_l0"].chunk(4)):
                nn.init.orthogonal_(gate)
            if settings.bias:
                weights["bias_hh_l0"].zero_().requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.transpose(0, 1)
        return (self.lstm(x.flip(0))[0].flip(0) if self.reverse else self.lstm(x)[0]).transpose(0, 1)
