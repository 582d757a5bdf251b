"""The GE2E speaker encoder (Wan et al., arXiv 1710.10467)."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wavesmith.nn.padding import frame_mask, masked, reverse_in_time
from wavesmith.settings import Section

_LEAST_COVERAGE = 0.75
_FORGET_BIAS = 2.0


class Ge2eSettings(Section):
    kind: Literal["ge2e"] = "ge2e"
    """Stacked LSTMs, read out at their last frame. Other kinds have other keys."""
    hidden: int = Field(256, ge=1, le=4096)
    """The width of each layer."""
    layers: int = Field(3, ge=1, le=16)
    """LSTM layers."""
    embedding: int = Field(256, ge=2, le=4096)
    """The length of the output vector."""
    window: int = Field(160, ge=0, le=10_000)
    """A clip's embedding is the mean over windows of this many frames. 0 reads the clip whole."""
    window_step: int = Field(80, ge=10)
    """Frames from one window to the next."""

    @property
    def outputs(self) -> int:
        return self.embedding

    def build(self, inputs: int) -> nn.Module:
        return Ge2e(inputs, self)


class Ge2e(nn.Module):
    """(batch, frames, bands) to non-negative unit vectors, (batch, embedding). A training crop is one window."""

    def __init__(self, inputs: int, settings: Ge2eSettings) -> None:
        super().__init__()
        self.window, self.step = settings.window, settings.window_step
        self.lstm = nn.LSTM(inputs, settings.hidden, settings.layers)
        self.linear = nn.Linear(settings.hidden, settings.embedding)
        self._initialise()

    @torch.no_grad()
    def _initialise(self) -> None:
        """Mel powers are tiny. Under torch's own start the biases drown them, and all embeddings are equal."""
        for name, parameter in self.lstm.named_parameters():
            nn.init.xavier_uniform_(parameter) if parameter.ndim > 1 else parameter.zero_()
            if name.startswith("bias_ih"):
                parameter.chunk(4)[1].fill_(_FORGET_BIAS)
        self.lstm.get_parameter("weight_ih_l0").normal_()
        self.linear.bias.zero_()

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        if self.training or not self.window:
            return self._embed(features, lengths)
        # The last window counts if most of it is real. The first always does.
        needed = round(_LEAST_COVERAGE * self.window) + 1
        features = F.pad(masked(features, frame_mask(features, lengths)), (0, 0, 0, self.window))
        last = torch.as_tensor(features.shape[1] - self.window - needed).clamp(min=0)
        starts = torch.arange(0, last + 1, self.step, device=features.device)  # type: ignore[call-overload]
        windows = features[:, starts[:, None] + torch.arange(self.window, device=features.device)]
        if lengths is None:
            embeddings = self._embed(windows.flatten(0, 1)).view(windows.shape[0], -1, self.linear.out_features)
        else:
            real = starts <= (lengths[:, None] - needed).clamp(min=0)
            embeddings = features.new_zeros(*real.shape, self.linear.out_features)
            embeddings[real] = self._embed(windows[real])
        return F.normalize(embeddings.sum(1))

    def _embed(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        outputs, (states, _) = self.lstm(features.transpose(0, 1))
        last = states[-1] if lengths is None else reverse_in_time(outputs.transpose(0, 1), lengths)[:, 0]
        return F.normalize(self.linear(last).relu().to(features.dtype))
