"""The workers. Each takes encoded streams, (batch, frames, size), and the clean chunks, and returns its loss.

One that tells true pairs from false ones returns its accuracy too.
"""

from abc import abstractmethod
from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.audio import targets
from wavesmith.nn.collectives import gathered
from wavesmith.nn.frontends.mel import mel_filters
from wavesmith.nn.layers import ChannelPrelu, TimeConv
from wavesmith.nn.pooling import statistics_pooling
from wavesmith.tasks.pretrain.worker_settings import (
    ContrastWorker,
    FeatureWorker,
    InfoMaxWorker,
    OrderWorker,
    WaveformWorker,
    Worker,
)

_LOSSES = {"mse": F.mse_loss, "l1": F.l1_loss, "smooth_l1": F.smooth_l1_loss}
_GAMMATONE_LOW_HZ = 500
_MFCC_BANDS = 128
_COMPARED_SIZE = 64
_TEMPERATURE = 0.2


class Perceptron(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, settings: FeatureWorker | WaveformWorker | InfoMaxWorker | OrderWorker
    ) -> None:
        super().__init__()
        self.time_dropout = settings.time_dropout
        self.hidden = nn.Sequential()
        width = settings.context
        for _ in range(settings.layers):
            layer = TimeConv(inputs, settings.hidden, width)
            self.hidden.extend([layer, ChannelPrelu(settings.hidden), nn.Dropout(settings.dropout)])
            inputs = settings.hidden
            width = 1
        self.head = TimeConv(inputs, outputs, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.hidden(F.dropout1d(x, self.time_dropout, self.training))).float()


class Judged(NamedTuple):
    loss: Tensor
    accuracy: Tensor
    """How often a true pair scores above its false one. Chance is a half."""


class WorkerNetwork(nn.Module):
    streams: ClassVar[tuple[str, ...]] = ("anchors",)
    """The encoded chunks that it reads."""


class Regressor(WorkerNetwork):
    @abstractmethod
    def target(self, clean: Tensor) -> Tensor: ...


class FeatureRegressor(Regressor):
    filters: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: FeatureWorker, inputs: int, hop: int) -> None:
        super().__init__()
        self.settings = settings
        self.hop = hop
        self.fft = settings.fft or settings.window
        if settings.kind == "gammatone":
            filters = targets.gammatone_filters(settings.bands, self.fft, _GAMMATONE_LOW_HZ)
        elif settings.kind == "mfcc":
            filters = mel_filters(_MFCC_BANDS, self.fft, "slaney")
        else:
            filters = mel_filters(settings.bands, self.fft, "htk")
        self.register_buffer("filters", torch.from_numpy(filters).float(), persistent=False)
        size = {"spectrum": self.fft // 2 + 1, "prosody": 4}.get(settings.kind, settings.bands) * (1 + settings.deltas)
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))
        self.network = Perceptron(inputs, size * settings.frames, settings)

    def describe(self, clean: Tensor) -> Tensor:
        kind = self.settings.kind
        window = self.settings.window
        if kind == "prosody":
            return targets.with_deltas(targets.prosody(clean, window, self.hop), self.settings.deltas)
        samples = targets.pre_emphasised(clean) if kind == "filter_bank" else clean
        power = targets.power(samples, window, self.fft, self.hop, taper=kind in ("gammatone", "mfcc"))
        power = power if kind == "spectrum" else power @ self.filters
        values = targets.cepstrum(power, self.settings.bands) if kind == "mfcc" else targets.decibels(power)
        return targets.with_deltas(values, self.settings.deltas)

    def fit_statistics(self, batches: list[Tensor]) -> None:
        """Each value's mean and deviation over all frames of these clean chunks."""
        deviations, means = torch.stack(
            [torch.stack(torch.std_mean(self.describe(batch), (0, 1), correction=0)) for batch in batches], 1
        )
        self.mean.copy_(means.mean(0))
        self.deviation.copy_((deviations.square().mean(0) + means.var(0, correction=0)).sqrt().clamp(min=1e-4))

    def target(self, clean: Tensor) -> Tensor:
        return targets.in_context((self.describe(clean) - self.mean) / self.deviation, self.settings.frames)

    def forward(self, anchors: Tensor, target: Tensor) -> Tensor:
        return _LOSSES[self.settings.loss](self.network(anchors).view(target.shape), target)


class WaveformDecoder(Regressor):
    def __init__(self, settings: WaveformWorker, inputs: int) -> None:
        super().__init__()
        self.settings = settings
        sizes = (inputs, *settings.channels)
        # A transposed convolution is an ordinary one that puts out `stride` frames at once, and runs faster so.
        self.layers = nn.ModuleList(
            TimeConv(before, after * stride, -(-width // stride) | 1)
            for (before, after), stride, width in zip(pairwise(sizes), settings.strides, settings.widths, strict=True)
        )
        self.activations = nn.ModuleList(ChannelPrelu(size) for size in settings.channels)
        self.network = Perceptron(sizes[-1], 1, settings)

    def target(self, clean: Tensor) -> Tensor:
        return clean

    def forward(self, anchors: Tensor, target: Tensor) -> Tensor:
        for layer, activation, size in zip(self.layers, self.activations, self.settings.channels, strict=True):
            anchors = activation(layer(anchors).reshape(len(anchors), -1, size))
        return _LOSSES[self.settings.loss](self.network(anchors)[:, :, 0], target)


class InfoMax(WorkerNetwork):
    streams = ("anchors", "positives", "negatives")

    def __init__(self, settings: InfoMaxWorker, inputs: int) -> None:
        super().__init__()
        self.settings = settings
        self.network = Perceptron(2 * inputs, 1, settings)

    def forward(self, *streams: Tensor) -> Judged:
        anchors, positives, negatives = (s.mean(1, True) if self.settings.kind == "global" else s for s in streams)
        if self.settings.both_ways:
            swapped = torch.cat([positives, anchors])
            anchors = torch.cat([anchors, positives])
            positives = swapped
            negatives = negatives.repeat(2, 1, 1)
        pairs = torch.cat([torch.cat([anchors, positives], 2), torch.cat([anchors, negatives], 2)])
        return _judged(*self.network(pairs).chunk(2))


class CosineInfoMax(WorkerNetwork):
    """InfoNCE (arXiv 1807.03748): each anchor frame picks its related chunk's from those of the whole batch.

    Neither side of a pair says alone whether it is true, so a perceptron on joined frames starts on a plateau.
    A cosine compares the sides from the first step.
    """

    streams = InfoMax.streams

    def __init__(self, settings: InfoMaxWorker, inputs: int) -> None:
        super().__init__()
        self.settings = settings
        self.network = Perceptron(inputs, _COMPARED_SIZE, settings)

    def forward(self, *streams: Tensor) -> Judged:
        frames = torch.cat(streams)
        frames = frames.mean(1, True) if self.settings.kind == "global" else frames
        anchors, positives, negatives = F.normalize(self.network(frames), dim=2).chunk(3)
        if self.settings.both_ways:
            both = zip(_picked(anchors, positives, negatives), _picked(positives, anchors, negatives), strict=True)
            return Judged(*((one + other) / 2 for one, other in both))
        return _picked(anchors, positives, negatives)


class SequenceOrder(WorkerNetwork):
    def __init__(self, settings: OrderWorker, inputs: int) -> None:
        super().__init__()
        self.settings = settings
        self.network = Perceptron((1 + settings.frames) * inputs, 1, settings)

    def forward(self, anchors: Tensor) -> Judged:
        (count, length, _) = anchors.shape
        gap = self.settings.gap
        frames = self.settings.frames
        chance = torch.rand(3, count, 1, device=anchors.device)
        span = torch.arange(frames, device=anchors.device)
        reach = gap + frames - 1
        centre = reach + (chance[0] * (length - 2 * reach)).long()
        later = centre + gap + (chance[1] * (length - reach - centre)).long() + span
        earlier = (chance[2] * (centre - reach + 1)).long() + span
        follows, precedes = (
            anchors.take_along_dim(torch.cat([centre, others], 1)[:, :, None], 1).view(count, 1, -1)
            for others in (later, earlier)
        )
        return _judged(*self.network(torch.cat([follows, precedes])).chunk(2))


def _accuracy(for_true: Tensor, for_false: Tensor) -> Tensor:
    return ((for_true - for_false).detach().sign().mean() + 1) / 2  # a tie counts as half


def _judged(for_true: Tensor, for_false: Tensor) -> Judged:
    """From the logits of the true pairs and of the false ones."""
    return Judged((F.softplus(-for_true) + F.softplus(for_false)).mean() / 2, _accuracy(for_true, for_false))


def _picked(anchors: Tensor, positives: Tensor, negatives: Tensor) -> Judged:
    """From unit vectors, each (batch, frames, size)."""
    with torch.autocast(anchors.device.type, enabled=False):
        logits = torch.einsum("ats,cts->tac", anchors, torch.cat([positives, negatives])) / _TEMPERATURE
    for_true = logits.diagonal(0, 1, 2)
    for_false = logits.diagonal(len(anchors), 1, 2)
    return Judged((logits.logsumexp(2) - for_true).mean(), _accuracy(for_true, for_false))


class Contrast(WorkerNetwork):
    """InfoNCE as SimCLR has it (arXiv 2002.05709) on each view's mean and deviation over time."""

    streams = ("first_views", "second_views")

    def __init__(self, settings: ContrastWorker, inputs: int) -> None:
        super().__init__()
        self.temperature = settings.temperature
        inputs = 2 * inputs
        self.head = nn.Sequential(nn.BatchNorm1d(inputs))
        for _ in range(settings.layers):
            layer = nn.Linear(inputs, settings.hidden, bias=False)
            self.head.extend([layer, nn.BatchNorm1d(settings.hidden), nn.ReLU(), nn.Dropout(settings.dropout)])
            inputs = settings.hidden
        self.head.append(nn.Linear(inputs, settings.size))

    def forward(self, *views: Tensor) -> Tensor:
        projected = F.normalize(
            self.head(torch.cat([statistics_pooling(view, None, 1e-4) for view in views])).float(), dim=1
        )
        everyone, first = gathered(projected) if self.training else (projected, 0)
        places = first + torch.arange(len(projected), device=projected.device)
        with torch.autocast(projected.device.type, enabled=False):
            logits = (projected @ everyone.T / self.temperature).scatter(1, places[:, None], -torch.inf)
        return F.cross_entropy(logits, places.roll(len(projected) // 2))


def build_worker(settings: Worker, inputs: int, hop: int) -> WorkerNetwork:
    match settings:
        case FeatureWorker():
            return FeatureRegressor(settings, inputs, hop)
        case WaveformWorker():
            return WaveformDecoder(settings, inputs)
        case InfoMaxWorker(compare="cosine"):
            return CosineInfoMax(settings, inputs)
        case InfoMaxWorker():
            return InfoMax(settings, inputs)
        case OrderWorker():
            return SequenceOrder(settings, inputs)
    return Contrast(settings, inputs)
