"""The deployable network, and the objective that trains it."""

import torch
from torch import Tensor, nn

from wavesmith.audio.distortions import rescale
from wavesmith.data.augment import alter_view, alter_waveforms
from wavesmith.tasks.pretrain.attention import ChannelAttention
from wavesmith.tasks.pretrain.backprop import Weigher, gated
from wavesmith.tasks.pretrain.distorting import distort
from wavesmith.tasks.pretrain.settings import PretrainSettings
from wavesmith.tasks.pretrain.workers import build_worker

Tensors = dict[str, Tensor]


class FrameNetwork(nn.Module):
    """(batch, samples) at 16 kHz to (batch, frames, size)."""

    def __init__(self, settings: PretrainSettings) -> None:
        super().__init__()
        self.features = settings.features.build()
        self.encoder = settings.encoder.build(self.features.size)
        self.encoder.output = nn.Identity()  # pooling over a clip belongs to the task that builds on this one

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.encoder.frames(*self.features(waveforms, lengths))[0]


class PretrainObjective(nn.Module):
    def __init__(self, settings: PretrainSettings) -> None:
        super().__init__()
        self.settings, self.model = settings, FrameNetwork(settings)
        self.names, size = list(settings.active_workers), settings.encoder.outputs // 2
        self.workers = nn.ModuleList(
            build_worker(worker, size, settings.samples_a_frame) for worker in settings.active_workers.values()
        )
        self.attention = nn.ModuleList(
            ChannelAttention(settings.attention, size, settings.chunk_frames)
            for _ in (self.names if settings.attention.keep else ())
        )
        self.weigher = Weigher(settings.backprop, self.names)
        self.streams = sorted({stream for worker in self.workers for stream in worker.streams})  # type: ignore[union-attr]

    def forward(self, progress: float, chunks: Tensor, chosen: Tensor, **drawn: Tensor) -> Tensors:
        features, targets = self.inputs(chunks, **drawn)
        frames = self.model.encoder.frames(features)[0][:, : self.settings.chunk_frames]
        encoded = dict(zip(self.streams, frames.chunk(len(self.streams)), strict=True))
        openings = torch.ones(len(self.names), device=chunks.device)
        is_gated = self.training and self.settings.backprop.mode != "base"

        losses = {}
        for index, (name, worker) in enumerate(zip(self.names, self.workers, strict=True)):
            streams = [encoded[stream] for stream in worker.streams]  # type: ignore[union-attr]
            streams = [gated(stream, openings[index]) for stream in streams] if is_gated else streams
            if self.attention:
                mask = self.attention[index](streams[0])
                streams = [stream * mask for stream in streams]
            losses[name] = worker(*streams, *([targets[name]] if name in targets else []))
        weighted = [self.settings.workers[name].weight * loss for name, loss in losses.items()]
        if is_gated:
            openings.copy_(self.weigher(weighted, chosen, self.model.encoder))
        return {"loss": torch.stack(weighted).sum()} | {f"loss_{name}": loss for name, loss in losses.items()}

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
            views = alter_waveforms(clean.repeat(2, 1), self.settings.augment, **_under("views.", drawn))
            altered, _ = alter_view(self.model.features, views, None, self.settings.augment)
            features["first_views"], features["second_views"] = altered.chunk(2)
        pairs = zip(self.names, self.workers, strict=True)
        targets = {name: worker.target(clean) for name, worker in pairs if hasattr(worker, "target")}  # type: ignore[operator]
        return torch.cat([features[stream] for stream in self.streams]), targets

    def scaled(self, chunks: Tensor) -> Tensor:
        return rescale(chunks.float()) if self.settings.batch.random_scale else chunks.float()


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
