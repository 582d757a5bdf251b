"""The r-vector ResNets (Zeinali et al., arXiv 1910.12592), as WeSpeaker trains them."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from torch import Tensor, nn

from wavesmith.errors import WavesmithError
from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames, Readout
from wavesmith.nn.layers import ChannelNorm, TimeConv
from wavesmith.nn.planes import PlaneConv, ResidualBlock, as_frames, as_planes, block_outputs
from wavesmith.nn.pooling import SampleStatisticsPooling
from wavesmith.settings import Size

_REDUCTION = 8
"""Of both time and bands, by three stages that each halve them and double the channels."""

Depth = Annotated[int, Field(ge=1, le=128)]


class ResNetSettings(AudioEncoderSettings):
    stored_as: ClassVar[Mapping[str, str]] = {}
    kind: Literal["resnet"] = "resnet"
    """A ResNet over time and frequency. Other kinds have other keys."""
    bands: int = Field(80, ge=_REDUCTION, le=512, multiple_of=_REDUCTION)
    """The frequency bands that it reads, which must equal features.bands."""
    channels: int = Field(32, ge=1, le=256)
    """The width of the first stage. Each later one has twice as many."""
    blocks: tuple[Depth, Depth, Depth, Depth] = (3, 4, 6, 3)
    """The blocks of each stage. The default is ResNet34."""
    bottleneck: bool = False
    """Whether the blocks are bottleneck blocks, as from ResNet50 up."""
    embedding: Size = 256
    """The length of the output vector."""
    second_layer: bool = False
    """Whether the embedding passes through a second linear layer."""

    @property
    def frame_size(self) -> int:
        return self.bands * block_outputs(self.channels, self.bottleneck)

    @property
    def frame_stride(self) -> int:
        return _REDUCTION

    @property
    def layer_count(self) -> int:
        return sum(self.blocks)

    def build(self, inputs: int) -> FrameEncoder:
        if inputs != self.bands:
            raise WavesmithError(f"encoder.bands is {self.bands}, but the features have {inputs}. Set both alike.")
        return ResNet(self)

    def build_readout(self) -> Readout:
        size = self.embedding
        projection = nn.Sequential(TimeConv(2 * self.frame_size, size))
        if self.second_layer:
            projection.extend([nn.ReLU(), ChannelNorm(size, affine=False), TimeConv(size, size)])
        return Readout(SampleStatisticsPooling(), projection, size)


class ResNet(FrameEncoder):
    def __init__(self, settings: ResNetSettings) -> None:
        super().__init__()
        channels = settings.channels
        self.stem = PlaneConv(1, channels, 3)
        self.blocks = nn.ModuleList()
        for stage, count in enumerate(settings.blocks):
            for index in range(count):
                stride = 2 if stage and not index else 1
                block = ResidualBlock(channels, settings.channels * 2**stage, (stride, stride), settings.bottleneck)
                self.blocks.append(block)
                channels = block.outputs

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        x = self.stem(as_planes(features), lengths).relu_()
        for block in self.blocks:
            x, lengths = block(x, lengths)
        return as_frames(x), lengths

    def top_layers(self, count: int) -> list[nn.Module]:
        return list(self.blocks[len(self.blocks) - count :])
