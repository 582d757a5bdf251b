"""The deployable networks of a regressor, and of a user's own task."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith import plugins
from wavesmith.metrics.linear_head import LinearHead
from wavesmith.models.store import SavedModel
from wavesmith.nn.frontends.mel import LogMel, MelSettings
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.nn.padding import frame_mask, masked_mean
from wavesmith.nn.pooling import statistics_pooling
from wavesmith.settings import Section

LEVEL_TERMS = 2
_HIDDEN = 32
_MEL = MelSettings(bands=64, window=1024, hop=512, low_hz=20, scale="htk", floor=1e-3, unit_level=True, subtract_mean=0)


class NumberOutputSettings(Section):
    level: bool = True
    """Whether the model is told each clip's loudness. Turn it off if the gain or the distance varies by accident."""
    spectrum_model: bool = True
    """Blend in a ridge regression on each clip's log-mel mean and deviation, as far as validation favours it."""
    head: Literal["learned", "probe"] = "learned"
    """learned is trained step by step. probe is first fitted at once to the frozen --init encoder."""


class RegressorNetworkSettings(ClipNetworkSettings):
    output: NumberOutputSettings = NumberOutputSettings()


class Regression(nn.Linear):
    """It reads standardised features, which end with the level's terms, and gives a standardised value."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__(size + LEVEL_TERMS, 1)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)
        self.register_buffer("mean", torch.zeros(size + LEVEL_TERMS))
        self.register_buffer("scale", torch.ones(size + LEVEL_TERMS))

    def forward(self, features: Tensor) -> Tensor:
        return super().forward((features - self.mean) * self.scale)

    def take(self, fitted: LinearHead) -> None:
        self.load_state_dict({name: torch.from_numpy(array) for name, array in fitted._asdict().items()})


class NumberHead(nn.Module):
    """A regression, and a hidden layer in which the level can change what the sound means."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.linear = Regression(size)
        # With a layer of its own, the level is not lost among hundreds of other inputs.
        self.of_sound = nn.Linear(size, _HIDDEN)
        self.of_level = nn.Linear(LEVEL_TERMS, _HIDDEN, bias=False)
        self.out = nn.Linear(_HIDDEN, 1, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, features: Tensor) -> Tensor:
        standard = (features - self.linear.mean) * self.linear.scale
        hidden = self.of_sound(standard[:, :-LEVEL_TERMS]) + self.of_level(standard[:, -LEVEL_TERMS:])
        return self.linear(features) + self.out(F.silu(hidden))


class SpectrumRegression(nn.Module):
    """It is fitted at once, and no step changes it."""

    def __init__(self, rate: int) -> None:
        super().__init__()
        mel = _MEL.model_copy(update=_MEL.at_rate(rate) | {"sample_rate": rate, "edges": "zeros"})
        self.features = LogMel(mel)
        self.linear = Regression(2 * mel.bands).requires_grad_(False)

    def describe(self, waveforms: Tensor, lengths: Tensor | None) -> Tensor:
        features, frames = self.features(waveforms, lengths)
        return statistics_pooling(features, frame_mask(features, frames), 1e-4)


class RegressorNetwork(ClipNetwork):
    """(batch, samples) to values in the user's unit, (batch, 1)."""

    centre: Tensor
    spread: Tensor
    """The training values' mean and deviation, by which targets are standardised."""
    blend: Tensor
    """The shares of the head and of the spectrum model."""

    def __init__(self, settings: RegressorNetworkSettings) -> None:
        super().__init__(settings)
        self.hears_level = settings.output.level
        self.head = NumberHead(self.size)
        self.spectrum = SpectrumRegression(settings.features.rate) if settings.output.spectrum_model else None
        self.register_buffer("centre", torch.zeros(()))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("blend", torch.ones(1 if self.spectrum is None else 2))

    def level(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(batch, LEVEL_TERMS): the root mean square and its logarithm. Most front ends remove both."""
        samples = waveforms.float()[:, :, None]
        mask = frame_mask(samples, lengths)
        power = masked_mean((samples - masked_mean(samples, mask)).square(), mask)[:, 0] + 1e-12
        return torch.cat([power.sqrt(), power.log()], 1) * float(self.hears_level)

    def spectrum_features(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        assert self.spectrum is not None
        return torch.cat([self.spectrum.describe(waveforms, lengths), self.level(waveforms, lengths)], 1)

    def members(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(batch, members): the head's standardised value, then the spectrum model's if there is one."""
        values = [self.head(torch.cat([self.embed(waveforms, lengths), self.level(waveforms, lengths)], 1))]
        if self.spectrum is not None:
            values.append(self.spectrum.linear(self.spectrum_features(waveforms, lengths)))
        return torch.cat(values, 1)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.centre + self.spread * (self.members(waveforms, lengths) * self.blend).sum(1, keepdim=True)


class CustomNetwork(ClipNetwork):
    def __init__(self, settings: ClipNetworkSettings, task: str) -> None:
        super().__init__(settings)
        self.head = nn.Linear(self.size, plugins.TASKS[task].outputs)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.head(self.embed(waveforms, lengths))


def build(saved: SavedModel) -> RegressorNetwork:
    network = RegressorNetwork(saved.card.tables(RegressorNetworkSettings, saved.folder))
    network.listen_at(saved.card.sample_rate)
    return network


def build_custom(saved: SavedModel) -> CustomNetwork:
    return CustomNetwork(saved.card.tables(ClipNetworkSettings, saved.folder), saved.card.task)
