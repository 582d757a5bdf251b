"""The network with its loss, and the augmentation of its current."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.engine.recipe import Objective
from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork
from wavesmith.tasks.basecaller.simulation.fitted import HINT_BASES
from wavesmith.tasks.basecaller.training.settings import BasecallerSettings

NO_HINT = -1
_HINTED_PROGRESS = 0.8
"""The hints fade out by then, so that the network ends on its own task."""


class BasecallerObjective(Objective):
    model: BasecallerNetwork

    def __init__(self, settings: BasecallerSettings) -> None:
        super().__init__()
        self.augment = settings.augment
        self.model = BasecallerNetwork(settings)
        self.hint_weight = settings.simulate.hint_weight if settings.simulate.share else 0.0
        self.hint_layer = nn.Linear(settings.encoder.frame_size, 4 * HINT_BASES) if self.hint_weight else None

    def output_layers(self) -> list[nn.Module]:
        return [self.model.head, self.hint_layer] if self.hint_layer else [self.model.head]

    def forward(
        self, progress: float, signals: Tensor, labels: Tensor, lengths: Tensor, hints: Tensor | None = None
    ) -> dict[str, Tensor]:
        augment = self.augment
        scale, shift = torch.randn(2, len(signals), 1, device=signals.device)
        signals = signals * (1 + augment.scale * scale) + augment.shift * shift
        if augment.noise:
            signals = signals + torch.randn_like(signals) * (augment.noise * torch.rand_like(scale))
        frames = self.model.encode(signals)
        losses = self.model.head.loss(self.model.head(frames), labels, lengths)
        if self.hint_layer is None or hints is None:
            return losses
        weight = self.hint_weight * max(0.0, 1 - progress / _HINTED_PROGRESS)
        loss = losses["loss"]
        # The value stays the head's own, so that the curve can be read beside validation's.
        hinted = weight * hint_loss(self.hint_layer(frames), hints)
        return losses | {"loss": loss + (hinted - hinted.detach())}


def hint_loss(scores: Tensor, hints: Tensor) -> Tensor:
    """The mean cross-entropy of each base around the pore. The head's loss says neither where a base lies nor more
    than a few bases of context, and a network learns both much sooner when it is told."""
    frames = scores.shape[1]
    numbers = hints[:, torch.arange(frames, device=hints.device) * hints.shape[1] // frames]
    places = 4 ** torch.arange(HINT_BASES, device=hints.device)
    bases = (numbers[:, None] // places[:, None] % 4).masked_fill(numbers[:, None] == NO_HINT, NO_HINT)
    by_base = scores.float().transpose(1, 2).unflatten(1, (4, HINT_BASES))
    return F.cross_entropy(by_base, bases, ignore_index=NO_HINT, reduction="sum") / (bases >= 0).sum().clamp(min=1)
