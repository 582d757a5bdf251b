"""The deployable network, and the objective that trains it."""

import torch
from torch import Tensor, nn

from wavesmith.tasks.basecaller.settings import BasecallerSettings

_SPIKE = 12


class BasecallerNetwork(nn.Module):
    """Scaled current, (batch, samples), to the head's scores, (batch, frames, scores). It takes no padding."""

    def __init__(self, settings: BasecallerSettings) -> None:
        super().__init__()
        self.encoder = settings.encoder.build()
        self.head = settings.head.build(settings.encoder.outputs)

    def forward(self, signals: Tensor, lengths: None = None) -> Tensor:
        return self.head(self.encoder(signals.clamp(-_SPIKE, _SPIKE)[:, :, None]))


class BasecallerObjective(nn.Module):
    def __init__(self, settings: BasecallerSettings) -> None:
        super().__init__()
        self.augment, self.model = settings.augment, BasecallerNetwork(settings)

    def forward(self, progress: float, signals: Tensor, labels: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        augment, (scale, shift) = self.augment, torch.randn(2, len(signals), 1, device=signals.device)
        signals = signals * (1 + augment.scale * scale) + augment.shift * shift
        if augment.noise:
            signals = signals + torch.randn_like(signals) * (augment.noise * torch.rand_like(scale))
        return self.model.head.loss(self.model(signals), labels, lengths)
