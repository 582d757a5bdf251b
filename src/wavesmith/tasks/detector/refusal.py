"""Lowering a detector's logits for sound that is far from its training events."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.nn.distance import Distance, DistanceShape, fit_distance

_DIRECTIONS = 32
_REFERENCES = 64
_MOST_FRAMES = 5000
_FEWEST_FRAMES = 20
_NEAR_QUANTILE = 0.9
_SLOPE_BY_EVENTS = ((30, 200), (0.0, 8.0))
"""The logits lost for each unit of log distance. A few events do not show how far their class ranges."""


class Refusal(nn.Module):
    """(batch, frames, size) to the (batch, frames, classes) amounts to take off the logits. Unfitted, they are 0."""

    limits: Tensor
    slopes: Tensor

    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        self.distance = Distance(DistanceShape(size=size, directions=min(size, _DIRECTIONS), references=_REFERENCES))
        self.register_buffer("limits", torch.zeros(classes))
        self.register_buffer("slopes", torch.zeros(classes))

    def forward(self, frames: Tensor) -> Tensor:
        distances = self.distance(F.normalize(frames.float(), dim=2).flatten(0, 1)).reshape(frames.shape[0], -1, 1)
        return (distances - self.limits).relu() * self.slopes

    def fit(self, frames: Tensor, has_label: np.ndarray, events: np.ndarray) -> None:
        """From the frames of training events, their (frames, classes) labels, and each class's count of events."""
        if len(frames) <= _REFERENCES:
            return
        vectors = F.normalize(frames.float(), dim=1).cpu().numpy()
        fitted = fit_distance(vectors[:: 1 + len(vectors) // _MOST_FRAMES], _DIRECTIONS, _REFERENCES, standardise=False)
        distances = fitted.of(vectors)
        # A checkpoint needs a fixed shape, and k-means may have dropped a centre.
        references = fitted.references[torch.arange(_REFERENCES) % len(fitted.references)]
        self.distance.load_state_dict(fitted.state_dict() | {"references": references})
        for label, slope in enumerate(np.interp(events, *_SLOPE_BY_EVENTS)):
            own = distances[has_label[:, label]]
            if len(own) >= _FEWEST_FRAMES:
                self.limits[label] = float(np.quantile(own, _NEAR_QUANTILE))
                self.slopes[label] = float(slope)


def is_worth_fitting(events: np.ndarray) -> bool:
    return bool(np.interp(events, *_SLOPE_BY_EVENTS).any())
