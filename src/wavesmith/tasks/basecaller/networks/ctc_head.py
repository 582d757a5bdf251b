"""CTC as the last layer of a basecaller, with its loss."""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from wavesmith.nn.layers import TimeConv
from wavesmith.settings import Section


class CtcSettings(Section):
    kind: Literal["ctc"] = "ctc"
    """A blank or a base at each frame. The other kind is crf."""
    smoothing: tuple[NonNegativeFloat, NonNegativeFloat] = (0.4, 0.025)
    """Label smoothing: the weights of the blank's and of each base's log-probability."""

    def build(self, inputs: int) -> "CtcHead":
        return CtcHead(inputs, self)

    def fits(self, lengths: np.ndarray, frames: int) -> np.ndarray:
        return (lengths >= 1) & (lengths <= frames)


class CtcHead(nn.Module):
    """To log-probabilities, (batch, frames, 5)."""

    def __init__(self, inputs: int, settings: CtcSettings) -> None:
        super().__init__()
        self.settings = settings
        self.linear = TimeConv(inputs, 5)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x).float().log_softmax(2)

    def loss(self, outputs: Tensor, labels: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        frames = torch.full_like(lengths, outputs.shape[1])
        losses = F.ctc_loss(outputs.transpose(0, 1), labels, frames, lengths, reduction="none", zero_infinity=True)
        # A repeated base needs a blank between, so a label can be too long in spite of its length.
        repeats = ((labels[:, 1:] == labels[:, :-1]) & (labels[:, 1:] > 0)).sum(1)
        blank, base = self.settings.smoothing
        means = outputs.mean((0, 1))
        smoothing = -(blank * means[0] + base * means[1:].sum()) / 5
        ctc = (losses / lengths).mean()
        unfit = (lengths + repeats > frames).float().mean()
        return {"loss": ctc + smoothing, "ctc_loss": ctc, "labels_too_long": unfit}
