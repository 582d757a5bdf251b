"""Letting each worker choose the channels that it reads."""

from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from wavesmith.nn.collectives import mean_over_processes
from wavesmith.settings import Section, Size

Norm = Literal["none", "layer", "batch"]
_ACTIVATIONS = {"relu": nn.ReLU, "leaky_relu": nn.LeakyReLU, "elu": nn.ELU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


class AttentionSettings(Section):
    keep: PositiveInt | None = None
    """How many of the encoder's channels each worker keeps. Unset is no attention."""
    reads: Literal["concat", "avg_time", "avg_time_batch"] = "avg_time"
    """What the channels are scored by: all frames (concat), their mean (avg_time), or the batch's (avg_time_batch)."""
    memory: float = Field(0.0, ge=0, lt=1)
    """The weight of a running average of the scores."""
    hidden: tuple[Size, ...] = (300,)
    """The width of each hidden layer of the network that scores the channels."""
    dropout: float = Field(0.15, ge=0, lt=1)
    """Dropout after each hidden layer of the scoring network."""
    activation: Literal["relu", "leaky_relu", "elu", "tanh", "sigmoid"] = "relu"
    """The scoring network's activation function."""
    norm: Norm = "layer"
    """The normalisation of each hidden layer of the scoring network."""
    input_norm: Norm = "layer"
    """The normalisation of the scoring network's input."""


class ChannelAttention(nn.Module):
    running_scores: Tensor

    def __init__(self, settings: AttentionSettings, channels: int, frames: int) -> None:
        super().__init__()
        self.settings = settings
        inputs = channels * (frames if settings.reads == "concat" else 1)
        norms = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": nn.BatchNorm1d}
        self.hidden = nn.Sequential(norms[settings.input_norm](inputs))
        for size in settings.hidden:
            self.hidden.extend([nn.Linear(inputs, size), norms[settings.norm](size)])
            self.hidden.extend([_ACTIVATIONS[settings.activation](), nn.Dropout(settings.dropout)])
            inputs = size
        self.head = nn.Linear(inputs, channels)
        self.register_buffer("running_scores", torch.full((channels,), 1 / channels))

    def forward(self, frames: Tensor) -> Tensor:
        """A mask of zeros and ones, (batch, 1, channels), that passes gradients as the scores behind it would."""
        reads = self.settings.reads
        memory = self.settings.memory
        channels = frames.shape[2]
        summary = frames.flatten(1) if reads == "concat" else frames.mean(1, dtype=torch.float32)
        summary = summary.mean(0, keepdim=True) if reads == "avg_time_batch" else summary
        scores = self.head(self.hidden(summary.float())).float().softmax(1)
        scores = (1 - memory) * scores + memory * self.running_scores
        if self.training and memory:
            self.running_scores.copy_(mean_over_processes(scores.mean(0)))
        mask = torch.zeros_like(scores).scatter(1, scores.topk(min(self.settings.keep or channels, channels))[1], 1)
        return (mask + channels * (scores - scores.detach()))[:, None].to(frames.dtype)
