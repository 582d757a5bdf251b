"""The deployable network."""

import torch
from torch import Tensor, nn

from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.settings import Section
from wavesmith.tasks.classifier.spectrum import SpectrumModel


class OutputSettings(Section):
    spectrum_model: bool = False
    """Blend in a logistic regression on each clip's log-mel mean and deviation, as far as validation favours it."""


class ClassifierNetworkSettings(ClipNetworkSettings):
    output: OutputSettings = OutputSettings()


class ClassifierNetwork(ClipNetwork):
    """(batch, samples) at 16 kHz to calibrated logits, (batch, classes)."""

    blend: Tensor
    """The ensemble's weights."""

    def __init__(self, settings: ClassifierNetworkSettings, classes: int) -> None:
        super().__init__(settings)
        self.head = nn.Linear(self.size, classes, bias=False)
        self.spectrum = SpectrumModel(classes) if settings.output.spectrum_model else None
        self.register_buffer("blend", torch.ones(1 if self.spectrum is None else 2))

    def member_logits(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(batch, members, classes): the network's own logits, then the spectrum model's if there is one."""
        logits = [self.head(self.embed(waveforms, lengths))]
        if self.spectrum is not None:
            logits.append(self.spectrum(waveforms, lengths))
        return torch.stack(logits, 1)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return (self.member_logits(waveforms, lengths) * self.blend[:, None]).sum(1)
