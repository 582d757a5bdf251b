"""The DeepSpeech2 encoder (Amodei et al., arXiv 1512.02595)."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames, Readout
from wavesmith.nn.layers import ChannelNorm
from wavesmith.nn.padding import frame_mask, masked, reverse_in_time
from wavesmith.nn.pooling import LastFramePooling, MeanPooling
from wavesmith.nn.tracing import exporting

_CEILING = 20
"""Of the paper's clipped ReLU."""
_BATCH_NORM_EPSILON = 1e-5


class DeepSpeech2Settings(AudioEncoderSettings):
    part_names: ClassVar[tuple[str, ...]] = ("convolutions", "recurrent")
    stored_as: ClassVar[Mapping[str, str]] = {"projection.": "encoder.norm."}
    kind: Literal["deepspeech2"] = "deepspeech2"
    """Two convolutions, then recurrent layers. Other kinds have other keys."""
    conv_channels: int = Field(32, ge=1, le=256)
    """The channels of both convolutions."""
    conv_norm: bool = True
    """Batch-norm after each convolution. If it is off, an --init model's is folded into the weights."""
    cell: Literal["lstm", "gru", "rnn"] = "lstm"
    """The kind of recurrent layer: lstm, gru or rnn."""
    hidden: int = Field(1024, ge=1, le=4096)
    """The width of each recurrent layer."""
    layers: int = Field(5, ge=1, le=16)
    """The number of recurrent layers."""
    bidirectional: bool = True
    """Sum two directions. Otherwise one direction is followed by a lookahead convolution."""
    lookahead: int = Field(20, ge=1, le=200)
    """Frames that the lookahead sees, the current one included."""
    readout: Literal["mean", "last"] = "mean"
    """What describes a clip: the mean over time, or the last frame."""

    @property
    def frame_size(self) -> int:
        return self.hidden

    @property
    def frame_stride(self) -> int:
        return 2

    def build(self, inputs: int) -> FrameEncoder:
        return DeepSpeech2(inputs, self)

    def build_readout(self) -> Readout:
        pooling = LastFramePooling() if self.readout == "last" else MeanPooling()
        return Readout(pooling, nn.BatchNorm1d(self.hidden), self.hidden)


class ConvStage(nn.Module):
    """Over (batch, channels, frequency, time). Frequency is halved."""

    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, int], stride: int, norm: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, (2, stride), (kernel[0] // 2, kernel[1] // 2))
        self.norm = nn.BatchNorm2d(outputs) if norm else nn.Identity()

    def forward(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        conv = self.conv
        (height, width) = self.conv.kernel_size
        stride = self.conv.stride[1]
        if lengths is not None:
            x = x * (torch.arange(x.shape[3], device=x.device) < lengths[:, None])[:, None, None]
            lengths = (lengths - 1) // stride + 1
        if conv.in_channels == 1 and not exporting():
            # The same sum with the taps in time as channels, which oneDNN runs far faster.
            taps = F.pad(x[:, 0], (width // 2, width // 2)).unfold(2, width, stride).contiguous()
            x = F.conv2d(taps.permute(0, 3, 1, 2), conv.weight.transpose(1, 3), conv.bias, (2, 1), (height // 2, 0))
        else:
            x = conv(x)
        return F.hardtanh(self.norm(x), 0, _CEILING), lengths


class RecurrentLayer(nn.Module):
    """Each clip is reversed within its own length, which gives what packing gives, and keeps the fast kernels."""

    def __init__(self, inputs: int, settings: DeepSpeech2Settings, norm: bool) -> None:
        super().__init__()
        cell = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}[settings.cell]
        self.norm = ChannelNorm(inputs) if norm else nn.Identity()
        self.forwards = cell(inputs, settings.hidden, batch_first=True)
        self.backwards = cell(inputs, settings.hidden, batch_first=True) if settings.bidirectional else None

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        x = self.norm(x)
        y: Tensor = self.forwards(x)[0]
        if self.backwards is None:
            return y
        return y + reverse_in_time(self.backwards(reverse_in_time(x, lengths))[0], lengths)


class DeepSpeech2(FrameEncoder):
    def __init__(self, inputs: int, settings: DeepSpeech2Settings) -> None:
        super().__init__()
        channels = settings.conv_channels
        hidden = settings.hidden
        first = ConvStage(1, channels, (41, 11), 2, settings.conv_norm)
        self.convolutions = nn.ModuleList([first, ConvStage(channels, channels, (21, 11), 1, settings.conv_norm)])
        widths = [channels * ((inputs + 3) // 4)] + [hidden] * (settings.layers - 1)
        self.recurrent = nn.ModuleList(RecurrentLayer(width, settings, index > 0) for index, width in enumerate(widths))
        self.lookahead = None
        if not settings.bidirectional:
            self.lookahead = nn.Conv1d(hidden, hidden, settings.lookahead, groups=hidden, bias=False)

    def named_parts(self) -> Mapping[str, list[nn.Parameter]]:
        """Without their batch-norm, which goes on learning."""
        stages = (layer for layer in self.convolutions.modules() if isinstance(layer, nn.Conv2d))
        cells = (layer for layer in self.recurrent.modules() if isinstance(layer, nn.RNNBase))
        return {
            "convolutions": [weight for layer in stages for weight in layer.parameters()],
            "recurrent": [weight for layer in cells for weight in layer.parameters()],
        }

    def adapted(self, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Where the convolutions have no batch-norm, that of the given weights is folded into them."""
        weights = dict(weights)
        for index, stage in enumerate(self.convolutions):
            prefix = f"convolutions.{index}."
            if isinstance(stage.norm, nn.Identity) and f"{prefix}norm.weight" in weights:
                names = [name for name in weights if name.startswith(f"{prefix}norm.")]
                norm = {name.rpartition(".")[2]: weights.pop(name) for name in names}
                scale = norm["weight"] / np.sqrt(norm["running_var"] + _BATCH_NORM_EPSILON)
                weights[f"{prefix}conv.weight"] = weights[f"{prefix}conv.weight"] * scale[:, None, None, None]
                weights[f"{prefix}conv.bias"] = (weights[f"{prefix}conv.bias"] - norm["running_mean"]) * scale + norm[
                    "bias"
                ]
        return weights

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        x = features.transpose(1, 2)[:, None]
        for stage in self.convolutions:
            x, lengths = stage(x, lengths)
        x = x.permute(0, 3, 1, 2).flatten(2)
        for layer in self.recurrent:
            x = layer(x, lengths)
        mask = frame_mask(x, lengths)
        if self.lookahead is not None:
            ahead = F.pad(masked(x, mask).transpose(1, 2), (0, self.lookahead.kernel_size[0] - 1))
            x = F.hardtanh(self.lookahead(ahead), 0, _CEILING).transpose(1, 2)
        return x, lengths
