"""Networks as runtimes, and their weights as arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError, some_of
from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import DeviceMemoryError, batch_bytes, is_gpu_full

_CPU_BATCH_SAMPLES = 40 * SAMPLE_RATE
_MOST_GPU_BATCH_SAMPLES = 400 * SAMPLE_RATE
_BYTES_A_SAMPLE = 1700
"""What the hungriest encoders take at their peak: wav2vec 2.0 and its kin, in a padded batch."""

Finish = Callable[[torch.Tensor], torch.Tensor]


@dataclass
class TorchRuntime:
    """Runs `network(waveforms, lengths)` in float32. The network must be in eval mode."""

    network: Callable[..., torch.Tensor]
    """A module, or one of its methods."""
    device: torch.device
    _fitting_samples: float = field(default=math.inf, init=False)
    """The largest batch that is still tried, after one ran out of memory."""

    @property
    def batch_samples(self) -> int:
        if self.device.type == "cuda":
            return min(batch_bytes(self.device) // _BYTES_A_SAMPLE, _MOST_GPU_BATCH_SAMPLES)
        return _CPU_BATCH_SAMPLES

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray, finish: Finish | None = None) -> np.ndarray:
        """`finish` works on the outputs while they are on the device. A batch that does not fit is run in halves."""
        if len(waveforms) == 1 or waveforms.size <= self._fitting_samples:
            try:
                return self._run(waveforms, lengths, finish)
            except RuntimeError as error:
                if not is_gpu_full(error):
                    raise
                if len(waveforms) == 1:
                    raise DeviceMemoryError(
                        "The GPU has too little free memory for this model. Use --device cpu."
                    ) from error
                self._fitting_samples = waveforms.size // 2
        # The retry is outside the handler, whose traceback still holds the failed attempt's tensors.
        half = len(waveforms) // 2
        halves = [self(waveforms[rows], lengths[rows], finish) for rows in (slice(half), slice(half, None))]
        # A network may give only as many frames as its longest clip has.
        outputs = np.zeros((len(waveforms), *max(output.shape[1:] for output in halves)), halves[0].dtype)
        outputs[:half, : halves[0].shape[1]] = halves[0]
        outputs[half:, : halves[1].shape[1]] = halves[1]
        return outputs

    @torch.no_grad()
    def _run(self, waveforms: np.ndarray, lengths: np.ndarray, finish: Finish | None) -> np.ndarray:
        real = torch.from_numpy(lengths).to(self.device) if lengths.min() < waveforms.shape[1] else None
        outputs = self.network(torch.from_numpy(waveforms).to(self.device).float(), real)
        return (finish(outputs) if finish else outputs).cpu().numpy()


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, saved: SavedModel, prefix: str = "") -> None:
    """Fill a network from the saved weights whose names start with `prefix`."""
    fill(network, weights_under(prefix, saved.weights), saved.folder)


def weights_under(prefix: str, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}


def fill(network: nn.Module, weights: dict[str, np.ndarray], source: Path) -> None:
    wanted = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    given = {name: array.shape for name, array in weights.items()}
    if unfit := [name for name in wanted | given if wanted.get(name) != given.get(name)]:
        raise WavesmithError(f"{source}: its weights do not fit the settings, at {some_of(unfit, 3)}")
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
