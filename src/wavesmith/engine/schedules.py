"""Learning-rate schedules: pure functions from a position in the run to a share of the peak rate."""

import math
from typing import Literal, NamedTuple

from pydantic import Field, PositiveFloat, PositiveInt

from wavesmith.settings import Section

_WARMUP_START = 0.01


class Position(NamedTuple):
    progress: float
    """The share of the budget that is spent, from 0 to 1."""
    step: int
    epoch: int
    processes: int = 1


class Constant(Section):
    kind: Literal["constant"] = "constant"
    """The learning rate stays at its peak. Other kinds have other keys."""

    def factor(self, at: Position) -> float:
        return 1.0


class _Decay(Section):
    warmup: float = Field(0.05, ge=0, lt=1)
    """The share of the budget over which the learning rate rises to its peak."""
    floor: float = Field(0.0, ge=0, le=1)
    """The last learning rate, as a share of the peak."""

    def factor(self, at: Position) -> float:
        if at.progress < self.warmup:
            return _WARMUP_START + (1 - _WARMUP_START) * at.progress / self.warmup
        return self.floor + (1 - self.floor) * self._shape((at.progress - self.warmup) / (1 - self.warmup))

    def _shape(self, share: float) -> float:
        raise NotImplementedError


class Cosine(_Decay):
    kind: Literal["cosine"] = "cosine"
    """The learning rate warms up, then falls along half a cosine. Other kinds have other keys."""

    def _shape(self, share: float) -> float:
        return (1 + math.cos(math.pi * share)) / 2


class Polynomial(_Decay):
    kind: Literal["polynomial"] = "polynomial"
    """The learning rate warms up, then falls by a power of the budget that is left. Other kinds have other keys."""
    power: PositiveFloat = 0.9
    """The learning rate follows (1 - progress) ** power."""

    def _shape(self, share: float) -> float:
        return float((1 - share) ** self.power)


class Triangular(Section):
    kind: Literal["triangular"] = "triangular"
    """The learning rate rises and falls in straight lines. Other kinds have other keys."""
    cycles: PositiveInt = 1
    """How many times the learning rate rises and falls within the budget."""
    half_cycle_steps: PositiveInt | None = None
    """A fixed length for each rise and each fall, in place of `cycles`."""
    divide_among_processes: bool = False
    """Whether `half_cycle_steps` is divided by the number of processes, as PaddleSpeech's step_size is."""
    floor: float = Field(1e-5, ge=0, le=1)
    """The lowest learning rate, as a share of the peak."""

    def factor(self, at: Position) -> float:
        steps = at.step * at.processes if self.divide_among_processes else at.step
        halves = steps / self.half_cycle_steps if self.half_cycle_steps else 2 * self.cycles * at.progress
        return self.floor + (1 - self.floor) * (1 - abs(halves % 2 - 1))


class Step(Section):
    kind: Literal["step"] = "step"
    """The learning rate drops every few epochs. Other kinds have other keys."""
    every_epochs: PositiveInt = 30
    """Epochs between drops of the learning rate."""
    multiplier: float = Field(0.1, gt=0, le=1)
    """What each drop multiplies the learning rate by."""

    def factor(self, at: Position) -> float:
        return self.multiplier ** (at.epoch // self.every_epochs)


class Anneal(Section):
    kind: Literal["anneal"] = "anneal"
    """The learning rate shrinks after every epoch. Other kinds have other keys."""
    divisor: float = Field(1.01, ge=1)
    """The learning rate is divided by this after every epoch."""

    def factor(self, at: Position) -> float:
        return self.divisor**-at.epoch


Schedule = Constant | Cosine | Polynomial | Triangular | Step | Anneal
