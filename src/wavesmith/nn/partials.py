"""GE2E's way to embed a clip: as the mean of the embeddings of overlapping partial utterances."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wavesmith.nn.padding import frame_mask, masked

_LEAST_COVERAGE = 0.75
"""The last window counts if this much of it is real, as in Resemblyzer. The first always does."""


@dataclass(frozen=True)
class PartialUtterances:
    window: int
    step: int

    def mean_embedding(self, embed: Callable[[Tensor], Tensor], features: Tensor, lengths: Tensor | None) -> Tensor:
        needed = round(_LEAST_COVERAGE * self.window) + 1
        features = F.pad(masked(features, frame_mask(features, lengths)), (0, 0, 0, self.window))
        last = torch.as_tensor(features.shape[1] - self.window - needed).clamp(min=0)
        starts = torch.arange(0, last + 1, self.step, device=features.device)  # type: ignore[call-overload]
        windows = features[:, starts[:, None] + torch.arange(self.window, device=features.device)]
        if lengths is None:
            partials = embed(windows.flatten(0, 1))
            return F.normalize(partials.view(windows.shape[0], -1, partials.shape[1]).sum(1))
        is_real = starts <= (lengths[:, None] - needed).clamp(min=0)
        real = embed(windows[is_real])
        partials = real.new_zeros(*is_real.shape, real.shape[1])
        partials[is_real] = real
        return F.normalize(partials.sum(1))
