"""The network with its loss, and the augmentation of its current."""

import torch
from torch import Tensor, nn

from wavesmith.engine.recipe import Objective
from wavesmith.tasks.basecaller.network import BasecallerNetwork
from wavesmith.tasks.basecaller.settings import BasecallerSettings


class BasecallerObjective(Objective):
    model: BasecallerNetwork

    def __init__(self, settings: BasecallerSettings) -> None:
        super().__init__()
        self.augment = settings.augment
        self.model = BasecallerNetwork(settings)

    def output_layers(self) -> list[nn.Module]:
        return [self.model.head]

    def forward(self, progress: float, signals: Tensor, labels: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        augment = self.augment
        scale, shift = torch.randn(2, len(signals), 1, device=signals.device)
        signals = signals * (1 + augment.scale * scale) + augment.shift * shift
        if augment.noise:
            signals = signals + torch.randn_like(signals) * (augment.noise * torch.rand_like(scale))
        return self.model.head.loss(self.model(signals), labels, lengths)
