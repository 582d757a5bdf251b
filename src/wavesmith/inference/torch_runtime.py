"""Networks as runtimes, and their weights as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.saved_model import SavedModel


@dataclass(frozen=True)
class TorchRuntime:
    """Runs `network(waveforms, lengths)` in float32. The network must be in eval mode."""

    network: Any
    """A module, or one of its methods."""
    device: torch.device

    @property
    def batch_samples(self) -> int:
        return (400 if self.device.type == "cuda" else 40) * SAMPLE_RATE

    @torch.no_grad()
    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        real = torch.from_numpy(lengths).to(self.device) if lengths.min() < waveforms.shape[1] else None
        return self.network(torch.from_numpy(waveforms).to(self.device).float(), real).cpu().numpy()


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, saved: SavedModel, prefix: str = "") -> None:
    """Fill a network from the saved weights whose names start with `prefix`."""
    weights = {n.removeprefix(prefix): torch.from_numpy(w) for n, w in saved.weights.items() if n.startswith(prefix)}
    wanted = network.state_dict()
    unfit = [
        n for n in {**wanted, **weights} if n not in wanted or n not in weights or wanted[n].shape != weights[n].shape
    ]
    if unfit:
        raise WavesmithError(f"{saved.folder}: its weights do not fit the settings, at {some_of(unfit, 3)}")
    network.load_state_dict(weights)
