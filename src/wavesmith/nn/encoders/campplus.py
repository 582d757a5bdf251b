"""CAM++: a densely connected time-delay network with context-aware masking (Wang et al., arXiv 2303.00332)."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames, Readout
from wavesmith.nn.layers import ChannelNorm, NormedConv, TimeConv
from wavesmith.nn.padding import frame_mask, masked
from wavesmith.nn.planes import PlaneConv, ResidualBlock, after_stride, as_frames, as_planes
from wavesmith.nn.pooling import SampleStatisticsPooling
from wavesmith.nn.tracing import exporting
from wavesmith.settings import Size

_DILATIONS = (1, 2, 2)
_SEGMENT_FRAMES = 100
_STRIDE = 2
_BAND_REDUCTION = 8
_CACHED_FRAMES = 600

Depth = Annotated[int, Field(ge=1, le=64)]


class CamPlusSettings(AudioEncoderSettings):
    stored_as: ClassVar[Mapping[str, str]] = {}
    kind: Literal["campplus"] = "campplus"
    """CAM++. Other kinds have other keys."""
    planes: int = Field(32, ge=1, le=256)
    """Channels of the first convolutions, which run over both time and frequency."""
    channels: int = Field(128, ge=2, le=1024)
    """The width at the start of the first dense block."""
    layers: tuple[Depth, Depth, Depth] = (12, 24, 16)
    """The layers of each dense block."""
    growth: int = Field(32, ge=1, le=256)
    """The channels that each layer of a dense block adds."""
    bottleneck: int = Field(128, ge=2, le=1024)
    """The width inside each layer."""
    embedding: Size = 192
    """The length of the output vector."""
    rectify: bool = False
    """Set the embedding's negative values to zero, as the senko package does. The publishers do not."""

    @property
    def frame_size(self) -> int:
        channels = self.channels
        for count in self.layers:
            channels = (channels + count * self.growth) // 2
        return channels

    @property
    def frame_stride(self) -> int:
        return _STRIDE

    @property
    def layer_count(self) -> int:
        return len(self.layers)

    def build(self, inputs: int) -> FrameEncoder:
        return CamPlus(inputs, self)

    def build_readout(self) -> Readout:
        size = self.embedding
        projection = nn.Sequential(TimeConv(2 * self.frame_size, size, bias=False), ChannelNorm(size, affine=False))
        if self.rectify:
            projection.append(nn.ReLU())
        return Readout(SampleStatisticsPooling(), projection, size)


class Segments(NamedTuple):
    """How a batch's frames fall into segments, which is the same in every layer."""

    mask: Tensor | None
    weights: Tensor
    """(batch or 1, segments, time). Its product with frames is each segment's mean plus the clip's."""
    numbers: Tensor
    """Each frame's segment."""


def segments_of(x: Tensor, lengths: Tensor | None) -> Segments:
    mask = frame_mask(x, lengths)
    numbers = torch.arange(x.shape[1], device=x.device) // _SEGMENT_FRAMES
    count = (x.shape[1] + _SEGMENT_FRAMES - 1) // _SEGMENT_FRAMES
    members = (torch.arange(count, device=x.device)[None, :, None] == numbers).to(x.dtype)
    if mask is not None:
        members = members * mask.transpose(1, 2)
    real = members.sum(1, keepdim=True)
    weights = members / members.sum(2, keepdim=True).clamp(min=1) + real / real.sum(2, keepdim=True)
    return Segments(mask, weights, numbers)


class FrontConvolutions(nn.Module):
    """The paper's front-end convolution module (FCM), and the first time-delay layer."""

    def __init__(self, bands: int, planes: int, outputs: int) -> None:
        super().__init__()
        self.first = PlaneConv(1, planes, 3)
        self.blocks = nn.ModuleList(ResidualBlock(planes, planes, (1, stride)) for stride in (2, 1, 2, 1))
        self.last = PlaneConv(planes, planes, 3, (1, 2))
        size = planes * -(-bands // _BAND_REDUCTION)
        self.tdnn = NormedConv(TimeConv(size, outputs, 5, stride=_STRIDE, bias=False))

    def forward(self, features: Tensor, lengths: Tensor | None) -> Frames:
        if self.first.norm.training or exporting() or not features.is_cpu:
            x = self._over_planes(features, lengths)
        else:
            x = self._in_cached_groups(features, lengths)
        return self.tdnn(x).relu_(), after_stride(lengths, _STRIDE)

    def _over_planes(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        x = self.first(as_planes(features), lengths).relu_()
        for block in self.blocks:
            x, _ = block(x, lengths)
        x = as_frames(self.last(x, lengths).relu_())
        return masked(x, frame_mask(x, lengths))

    def _in_cached_groups(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        """A whole batch's planes overflow a CPU's cache. A few clips at a time also need less padding."""
        count, frames, _ = features.shape
        step = max(1, _CACHED_FRAMES // frames)
        x = features.new_zeros(count, frames, self.tdnn.conv.in_channels)
        for rows in (slice(start, start + step) for start in range(0, count, step)):
            longest = frames if lengths is None else int(lengths[rows].max())
            own = None if lengths is None or lengths[rows].min() == longest else lengths[rows]
            x[rows, :longest] = self._over_planes(features[rows, :longest], own)
        return x


class DenseLayer(nn.Module):
    def __init__(self, inputs: int, bottleneck: int, growth: int, dilation: int) -> None:
        super().__init__()
        self.norm = ChannelNorm(inputs)
        self.narrow = NormedConv(TimeConv(inputs, bottleneck, bias=False))
        self.local = TimeConv(bottleneck, growth, 3, dilation=dilation, bias=False)
        self.gate = nn.Sequential(
            TimeConv(bottleneck, bottleneck // 2), nn.ReLU(), TimeConv(bottleneck // 2, growth), nn.Sigmoid()
        )

    def forward(self, x: Tensor, segments: Segments) -> Tensor:
        x = masked(self.narrow(self.norm.rectified(x)).relu_(), segments.mask)
        # The context is the same for a whole segment, so the gate is computed once for each.
        return self.local(x) * self.gate(segments.weights @ x).index_select(1, segments.numbers)


class DenseBlock(nn.Module):
    """Layers that each read all before them, then a transition to half the channels."""

    def __init__(self, inputs: int, count: int, dilation: int, settings: CamPlusSettings) -> None:
        super().__init__()
        self.widths = [inputs + index * settings.growth for index in range(count + 1)]
        self.layers = nn.ModuleList(
            DenseLayer(width, settings.bottleneck, settings.growth, dilation) for width in self.widths[:-1]
        )
        self.norm = ChannelNorm(self.widths[-1])
        self.transition = TimeConv(self.widths[-1], self.widths[-1] // 2, bias=False)

    def forward(self, x: Tensor, segments: Segments) -> Tensor:
        learns = torch.is_grad_enabled() and (x.requires_grad or any(w.requires_grad for w in self.parameters()))
        if learns or exporting():
            for layer in self.layers:
                x = torch.cat([x, layer(x, segments)], 2)
            return self.transition(self.norm.rectified(x))
        joined = x.new_empty(*x.shape[:2], self.widths[-1])
        joined[:, :, : self.widths[0]] = x
        for layer, start, end in zip(self.layers, self.widths, self.widths[1:], strict=False):
            joined[:, :, start:end] = layer(joined[:, :, :start], segments)
        return self.transition(self.norm.rectified(joined))


class CamPlus(FrameEncoder):
    def __init__(self, inputs: int, settings: CamPlusSettings) -> None:
        super().__init__()
        channels = settings.channels
        self.front = FrontConvolutions(inputs, settings.planes, channels)
        self.blocks = nn.ModuleList()
        for count, dilation in zip(settings.layers, _DILATIONS, strict=True):
            block = DenseBlock(channels, count, dilation, settings)
            self.blocks.append(block)
            channels = block.transition.out_channels
        self.norm = ChannelNorm(channels)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        x, lengths = self.front(features, lengths)
        segments = segments_of(x, lengths)
        for block in self.blocks:
            x = block(x, segments)
        return self.norm.rectified(x), lengths

    def top_layers(self, count: int) -> list[nn.Module]:
        return list(self.blocks[len(self.blocks) - count :])
