"""The settings of the workers: the small networks whose tasks train the encoder."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from wavesmith.nn.layers import OddWidth
from wavesmith.settings import Dropout, Section, Size


class _Worker(Section):
    weight: NonNegativeFloat = 1.0
    """Multiplies the worker's loss. 0 leaves the worker out."""
    hidden: Size = 256
    """The width of the worker's hidden layers."""
    layers: int = Field(1, ge=0, le=8)
    """The number of hidden layers."""
    dropout: Dropout = 0.0
    """Dropout after each hidden layer."""


class _FrameWorker(_Worker):
    context: OddWidth = 1
    """The frames that the worker's first layer sees."""
    time_dropout: Dropout = 0.0
    """The share of frames that are hidden from the worker."""


class _Regressor(_FrameWorker):
    loss: Literal["mse", "l1", "smooth_l1"] = "mse"
    """Mean squared error (mse), mean absolute error (l1), or smooth_l1."""


class FeatureWorker(_Regressor):
    kind: Literal["spectrum", "filter_bank", "gammatone", "mfcc", "prosody"]
    """What it predicts of the clean chunk: spectrum, filter_bank, gammatone, mfcc or prosody."""
    window: int = Field(400, ge=64, le=4096, multiple_of=2)
    """The target's window, in samples."""
    fft: int | None = Field(None, ge=64, le=8192)
    """The FFT size. Unset is the window's."""
    bands: int = Field(40, ge=8, le=128)
    """Bands or coefficients, where the target has them."""
    deltas: int = Field(2, ge=0, le=2)
    """How many derivatives over time are predicted too."""
    frames: OddWidth = 7
    """How many frames of the target the worker predicts round each one."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.fft and self.fft < self.window:
            raise ValueError("fft must be at least the window")
        return self


class WaveformWorker(_Regressor):
    kind: Literal["waveform"]
    """Rebuilds the clean samples."""
    channels: tuple[Size, ...] = (512, 256, 128)
    """The channels of each transposed convolution."""
    strides: tuple[Size, ...] = (4, 4, 10)
    """The stride of each transposed convolution. Their product must be the samples in a frame."""
    widths: tuple[Size, ...] = (30, 30, 30)
    """The kernel size of each transposed convolution."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not len(self.channels) == len(self.strides) == len(self.widths):
            raise ValueError("channels, strides and widths need one entry for each layer")
        if any(width < stride for width, stride in zip(self.widths, self.strides, strict=True)):
            raise ValueError("no width may be below its stride")
        return self


class InfoMaxWorker(_FrameWorker):
    kind: Literal["local", "global"]
    """Tells a related chunk from an unrelated one: frame by frame (local), or by their means (global)."""
    both_ways: bool = False
    """Whether the related chunk serves as an anchor too."""
    compare: Literal["joined", "cosine"] = "joined"
    """How two chunks are compared. joined is as published: a perceptron reads the pair side by side. cosine projects
    each alone, and picks the related chunk from the whole batch by cosine, which suits short runs."""


class OrderWorker(_FrameWorker):
    kind: Literal["order"]
    """Tells whether some frames come before or after another."""
    frames: Size = 5
    """The number of frames that the worker must place before or after the anchor frame."""
    gap: Size = 16
    """The least distance, in frames, between the anchor and the frames to be placed."""


class ContrastWorker(_Worker):
    kind: Literal["contrast"]
    """InfoNCE: finds, in the whole batch, the other view of the same chunk. The views are made as `augment` says."""
    size: Size = 64
    """The width of the space in which views are compared."""
    temperature: PositiveFloat = 0.2
    """Divides the cosines between views, before the softmax."""


Worker = Annotated[
    FeatureWorker | WaveformWorker | InfoMaxWorker | OrderWorker | ContrastWorker, Field(discriminator="kind")
]
