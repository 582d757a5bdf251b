"""The encoder with the workers that train it."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from wavesmith.augment.distorter import distort
from wavesmith.augment.effects import random_peak
from wavesmith.augment.pipeline import augment_waveforms, augmented_features
from wavesmith.engine.recipe import Objective
from wavesmith.nn.networks import FrameNetwork
from wavesmith.tasks.pretrain.attention import ChannelAttention
from wavesmith.tasks.pretrain.backprop import Weigher, gated
from wavesmith.tasks.pretrain.settings import PretrainSettings
from wavesmith.tasks.pretrain.workers import Contrast, Judged, Perceptron, Regressor, WorkerNetwork, build_worker

Tensors = dict[str, Tensor]


class PretrainObjective(Objective):
    model: FrameNetwork

    def __init__(self, settings: PretrainSettings) -> None:
        super().__init__()
        self.settings = settings
        self.model = FrameNetwork(settings)
        self.names = list(settings.active_workers)
        size = settings.encoder.frame_size
        self.workers = nn.ModuleList(
            build_worker(worker, size, settings.samples_a_frame) for worker in settings.active_workers.values()
        )
        self.attention = nn.ModuleList(
            ChannelAttention(settings.attention, size, settings.chunk_frames)
            for _ in (self.names if settings.attention.keep else ())
        )
        self.weigher = Weigher(settings.backprop, self.names)
        self.streams = sorted({stream for worker in self.by_name.values() for stream in worker.streams})

    @property
    def by_name(self) -> dict[str, WorkerNetwork]:
        return dict(zip(self.names, cast(Iterable[WorkerNetwork], self.workers), strict=True))

    def output_layers(self) -> list[nn.Module]:
        ends = [layer.head for layer in self.modules() if isinstance(layer, Perceptron | Contrast | ChannelAttention)]
        return [*self.model.encoder.output_layers(), *ends]

    def forward(self, progress: float, chunks: Tensor, chosen: Tensor, **drawn: Tensor) -> Tensors:
        features, targets = self.inputs(chunks, **drawn)
        frames = self.model.encoder(features)[0][:, : self.settings.chunk_frames]
        encoded = dict(zip(self.streams, frames.chunk(len(self.streams)), strict=True))
        openings = torch.ones(len(self.names), device=chunks.device)
        is_gated = self.training and self.settings.backprop.mode != "base"

        losses = {}
        accuracies = {}
        for index, (name, worker) in enumerate(self.by_name.items()):
            streams = [encoded[stream] for stream in worker.streams]
            streams = [gated(stream, openings[index]) for stream in streams] if is_gated else streams
            if self.attention:
                mask = self.attention[index](streams[0])
                streams = [stream * mask for stream in streams]
            outcome = worker(*streams, *([targets[name]] if name in targets else []))
            if isinstance(outcome, Judged):
                losses[name], accuracies[f"accuracy_{name}"] = outcome
            else:
                losses[name] = outcome
        weighted = [self.settings.workers[name].weight * loss for name, loss in losses.items()]
        if is_gated:
            openings.copy_(self.weigher(weighted, chosen, self.model.encoder))
        each = {f"loss_{name}": loss for name, loss in losses.items()}
        return {"loss": torch.stack(weighted).sum()} | each | accuracies

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    @torch.autocast("cuda", enabled=False)
    def inputs(self, chunks: Tensor, **drawn: Tensor) -> tuple[Tensor, Tensors]:
        """The encoder's input for every stream, and the workers' targets.

        `chunks` is (roles, batch, samples): the anchors, then any positives and negatives.
        """
        clean, *others = self.scaled(chunks.flatten(0, 1)).view(chunks.shape)
        waveforms = dict(zip(("positives", "negatives"), others, strict=False))
        if "anchors" in self.streams:
            waveforms["anchors"] = distort(clean, _under("anchors.", drawn))
        features = {name: self.model.features(samples)[0] for name, samples in waveforms.items()}
        if "first_views" in self.streams:
            views = distort(clean.repeat(2, 1), _under("distorted_views.", drawn))
            views = augment_waveforms(views, self.settings.augment, **_under("views.", drawn))
            altered, _ = augmented_features(self.model.features, views, None, self.settings.augment)
            features["first_views"], features["second_views"] = altered.chunk(2)
        targets = {name: worker.target(clean) for name, worker in self.by_name.items() if isinstance(worker, Regressor)}
        return torch.cat([features[stream] for stream in self.streams]), targets

    def scaled(self, chunks: Tensor) -> Tensor:
        return random_peak(chunks.float()) if self.settings.batch.random_scale else chunks.float()


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
