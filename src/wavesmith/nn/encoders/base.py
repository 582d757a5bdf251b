"""The one interface of all encoders: frames out, with what they read declared in their settings."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from wavesmith.nn.frontends.base import InputKind
from wavesmith.nn.partials import PartialUtterances
from wavesmith.nn.pooling import Pooling, StatisticsPooling
from wavesmith.settings import Section

Frames = tuple[Tensor, Tensor | None]
"""(batch, frames, size), and each clip's count of frames if there is padding."""


class FrameEncoder(nn.Module):
    """It knows nothing of pooling or tasks. In eval mode a clip gives the same frames alone and in any batch."""

    @abstractmethod
    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames: ...

    def output_layers(self) -> list[nn.Module]:
        """Layers with a row for each class, which Muon must not mix."""
        return []

    def named_parts(self) -> Mapping[str, list[nn.Parameter]]:
        """The parts that transfer.freeze can name, besides the whole."""
        return {}

    def top_layers(self, count: int) -> list[nn.Module]:
        """The last `count` of its settings' `layer_count`."""
        return []

    def adapted(self, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The weights of an encoder of this kind, in the form that these settings need."""
        return weights


class LayerStack(nn.Sequential, FrameEncoder):
    """Layers one after the other, for inputs that are never padded."""

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        return super().forward(features), None


class Readout(NamedTuple):
    """From an encoder's frames to one vector for each clip."""

    pooling: Pooling
    projection: nn.Module
    size: int
    partials: PartialUtterances | None = None


class EncoderSettings(Section):
    input_kinds: ClassVar[tuple[InputKind, ...]] = ("spectrum",)
    sample_rate: ClassVar[int | None] = None
    """The rate that its design rests on, if any."""

    @property
    @abstractmethod
    def frame_size(self) -> int: ...

    @property
    @abstractmethod
    def frame_stride(self) -> int:
        """It puts out one frame for this many that it reads."""

    @abstractmethod
    def build(self, inputs: int) -> FrameEncoder:
        """`inputs` is the size of the frames that it reads."""


class AudioEncoderSettings(EncoderSettings):
    is_trainable: ClassVar[bool] = True
    is_padded: ClassVar[bool] = False
    """Whether input.pad_seconds applies to it."""
    part_names: ClassVar[tuple[str, ...]] = ()
    """The keys of `FrameEncoder.named_parts`."""
    stored_as: ClassVar[Mapping[str, str]] = {"projection.": "encoder.output."}
    """The names under which the readout's weights are stored, by their prefixes."""

    @property
    def layer_count(self) -> int:
        """How many layers transfer.top_layers can count from."""
        return 0

    @property
    def is_adapted_frozen(self) -> bool:
        """Whether it is a released design, too costly for a laptop to train whole, or not trainable at all."""
        return bool(self.layer_count) or not self.is_trainable

    def build_readout(self) -> Readout:
        """The pooling and the projection that were published with this encoder."""
        size = 2 * self.frame_size
        return Readout(StatisticsPooling(), nn.BatchNorm1d(size), size)
