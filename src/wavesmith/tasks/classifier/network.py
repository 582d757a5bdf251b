"""The deployable network."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from wavesmith.models.store import SavedModel
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.settings import Section, check
from wavesmith.tasks.classifier.spectrum import SpectrumModel


class OutputSettings(Section):
    spectrum_model: bool = False
    """Blend in a logistic regression on each clip's log-mel mean and deviation, as far as validation favours it."""
    head: Literal["linear", "probe"] = "linear"
    """linear is learned step by step. probe is first fitted at once to the frozen --init encoder: see [probe]."""
    multi_label: bool = False
    """A clip may have any number of labels, written a;b. Each gets its own probability and threshold."""


class MemberSettings(ClipNetworkSettings):
    output: OutputSettings = OutputSettings()


class EnsembleSettings(Section):
    members: tuple[dict[str, Any], ...] = ()
    """Other networks, whose logits are added to this one's. Only the preset auto fills it in."""


class ClassifierNetworkSettings(MemberSettings):
    ensemble: EnsembleSettings = EnsembleSettings()


class ProbeHead(nn.Linear):
    """It reads standardised features, so that one learning rate suits all its weights."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int, classes: int) -> None:
        super().__init__(size, classes)
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward((vectors - self.mean) * self.scale)


class MemberNetwork(ClipNetwork):
    """(batch, samples) to calibrated logits, (batch, classes)."""

    blend: Tensor
    """The weights of the head's logits, and of the spectrum model's."""

    def __init__(self, settings: MemberSettings, classes: int) -> None:
        super().__init__(settings)
        is_probe = settings.output.head == "probe"
        is_multi_label = settings.output.multi_label
        self.head = ProbeHead(self.size, classes) if is_probe else nn.Linear(self.size, classes, bias=is_multi_label)
        has_spectrum = settings.output.spectrum_model and not is_multi_label
        self.spectrum = SpectrumModel(classes, settings.features.rate) if has_spectrum else None
        self.register_buffer("blend", torch.ones(1 if self.spectrum is None else 2))

    def member_logits(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(batch, members, classes): the network's own logits, then the spectrum model's if there is one."""
        logits = [self.head(self.embed(waveforms, lengths))]
        if self.spectrum is not None:
            logits.append(self.spectrum(waveforms, lengths))
        return torch.stack(logits, 1)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return (self.member_logits(waveforms, lengths) * self.blend[:, None]).sum(1)


class ClassifierNetwork(MemberNetwork):
    def __init__(self, settings: ClassifierNetworkSettings, classes: int) -> None:
        super().__init__(settings, classes)
        self.others = nn.ModuleList(
            MemberNetwork(check(MemberSettings, table, "ensemble.members"), classes)
            for table in settings.ensemble.members
        )

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        logits = super().forward(waveforms, lengths)
        for other in self.others:
            logits = logits + other(waveforms, lengths)
        return logits


def build(saved: SavedModel) -> ClassifierNetwork:
    return ClassifierNetwork(saved.card.tables(ClassifierNetworkSettings, saved.folder), len(saved.card.labels))
