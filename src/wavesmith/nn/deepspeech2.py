"""The DeepSpeech2 encoder (Amodei et al., arXiv 1512.02595), read out as one vector for each clip."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.layers import ChannelNorm
from wavesmith.nn.padding import frame_mask, masked, masked_mean, reverse_in_time
from wavesmith.nn.tracing import exporting
from wavesmith.settings import Section

_CEILING = 20


class DeepSpeech2Settings(Section):
    kind: Literal["deepspeech2"] = "deepspeech2"
    """Two convolutions, then recurrent layers. Other kinds have other keys."""
    conv_channels: int = Field(32, ge=1, le=256)
    """The channels of both convolutions."""
    conv_norm: bool = True
    """Batch-norm after each convolution. If it is off, an --init model's is folded into the weights."""
    cell: Literal["lstm", "gru", "rnn"] = "lstm"
    """lstm, gru or rnn."""
    hidden: int = Field(1024, ge=1, le=4096)
    """The width of each recurrent layer."""
    layers: int = Field(5, ge=1, le=16)
    """Recurrent layers."""
    bidirectional: bool = True
    """Sum two directions. Otherwise one direction is followed by a lookahead convolution."""
    lookahead: int = Field(20, ge=1, le=200)
    """Frames that the lookahead sees, the current one included."""
    readout: Literal["mean", "last"] = "mean"
    """The mean over time, or the last frame."""

    @property
    def outputs(self) -> int:
        return self.hidden

    def build(self, inputs: int) -> nn.Module:
        return DeepSpeech2(inputs, self)


class ConvStage(nn.Module):
    """Over (batch, channels, frequency, time). Frequency is halved."""

    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, int], stride: int, norm: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, (2, stride), (kernel[0] // 2, kernel[1] // 2))
        self.norm = nn.BatchNorm2d(outputs) if norm else nn.Identity()

    def forward(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        conv, (height, width), stride = self.conv, self.conv.kernel_size, self.conv.stride[1]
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


class DeepSpeech2(nn.Module):
    """(batch, frames, bins) to (batch, hidden)."""

    def __init__(self, inputs: int, settings: DeepSpeech2Settings) -> None:
        super().__init__()
        channels, hidden, self.readout = settings.conv_channels, settings.hidden, settings.readout
        first = ConvStage(1, channels, (41, 11), 2, settings.conv_norm)
        self.convolutions = nn.ModuleList([first, ConvStage(channels, channels, (21, 11), 1, settings.conv_norm)])
        widths = [channels * ((inputs + 3) // 4)] + [hidden] * (settings.layers - 1)
        self.recurrent = nn.ModuleList(RecurrentLayer(width, settings, index > 0) for index, width in enumerate(widths))
        self.lookahead = None
        if not settings.bidirectional:
            self.lookahead = nn.Conv1d(hidden, hidden, settings.lookahead, groups=hidden, bias=False)
        self.norm = nn.BatchNorm1d(hidden)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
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
        return self.norm(reverse_in_time(x, lengths)[:, 0] if self.readout == "last" else masked_mean(x, mask)[:, 0])
