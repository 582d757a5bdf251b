"""Which clips make a batch. Each sampler is a pure function of the draw."""

import math
from functools import lru_cache
from typing import Annotated, Literal, Protocol, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.engine.recipe import BatchKey
from wavesmith.settings import AUTO, Auto, Section


class BatchSettings(Section):
    sampler: Literal["balanced", "bucketing", "random"] = "balanced"
    """balanced draws classes as `loss.balance` says. bucketing joins clips of like length, each once an epoch.
    random draws every batch afresh."""
    size: Annotated[int, Field(ge=2)] | Auto = AUTO
    """The most clips in one process's batch."""
    max_seconds: PositiveFloat = 320.0
    """The most seconds of audio in one process's batch, padding included."""
    crop_seconds: Annotated[float, Field(ge=0.1, le=120)] | Auto = AUTO
    """A longer clip is cropped at random for training, and classified as the mean of windows this long."""
    sortagrad: bool = False
    """For bucketing: the first epoch runs from the shortest clips to the longest."""
    shuffle: bool = True
    """For bucketing: reorder the batches in each epoch."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.sampler != "bucketing" and (self.sortagrad or not self.shuffle):
            raise ValueError('sortagrad = true and shuffle = false need sampler = "bucketing"')
        if self.crop_seconds != AUTO and self.max_seconds < 3 * self.crop_seconds:
            raise ValueError("max_seconds must be at least three times crop_seconds")
        return self


class ClipSampler(Protocol):
    lengths: np.ndarray
    """Of each clip's crops, in samples."""
    batches_per_epoch: int

    def indices(self, key: BatchKey, random: np.random.Generator) -> np.ndarray: ...


class EvenSampler:
    """Any clip may be drawn at each place, and all crops have one length."""

    def __init__(self, clips: int, size: int, length: int) -> None:
        self.lengths = np.full(clips, length)
        self.batches_per_epoch = math.ceil(clips / size)
        self._size = size

    def indices(self, key: BatchKey, random: np.random.Generator) -> np.ndarray:
        return random.integers(len(self.lengths), size=self._size)


class Sampler:
    def __init__(
        self, settings: BatchSettings, lengths: np.ndarray, weights: np.ndarray, rate: int = SAMPLE_RATE
    ) -> None:
        """`lengths` are in samples. `weights` say how often the balanced sampler draws each clip."""
        self.settings = settings
        self._rate = rate
        self._size = int(settings.size)
        self.lengths = np.minimum(lengths, round(float(settings.crop_seconds) * rate))
        self._cumulative_weights = np.cumsum(weights)
        self._bounds = self._bucket_bounds() if settings.sampler == "bucketing" else []
        self.batches_per_epoch = len(self._bounds) - 1 if self._bounds else math.ceil(len(lengths) / self._size)
        self._epoch = lru_cache(maxsize=2)(self._deal_epoch)

    def indices(self, key: BatchKey, random: np.random.Generator) -> np.ndarray:
        if self.settings.sampler == "bucketing":
            epoch, turn = divmod(key.index, math.ceil(self.batches_per_epoch / key.processes))
            batches = self._epoch(key.seed, epoch)
            return batches[(turn * key.processes + key.rank) % len(batches)]  # repeats, to divide evenly
        if self.settings.sampler == "random":
            chosen = random.choice(len(self.lengths), min(self._size, len(self.lengths)), replace=False)
        else:
            chosen = np.searchsorted(self._cumulative_weights, random.random(self._size) * self._cumulative_weights[-1])
        return chosen[: self._fitting(self.lengths[chosen])]

    def _fitting(self, lengths: np.ndarray) -> int:
        """How many of these clips, from the first, fit into a batch once padded. Batch-norm needs two."""
        padded = np.maximum.accumulate(lengths) * np.arange(1, len(lengths) + 1)
        return max(2, int((padded <= self.settings.max_seconds * self._rate).sum()))

    def _bucket_bounds(self) -> list[int]:
        ordered = np.sort(self.lengths)
        bounds = [0]
        while bounds[-1] < len(ordered):
            bounds.append(min(bounds[-1] + self._fitting(ordered[bounds[-1] :][: self._size]), len(ordered)))
        if bounds[-1] - bounds[-2] == 1:  # a lone last clip takes one from the batch before, or joins it
            bounds[-2:-1] = [bounds[-2] - 1] if bounds[-2] - bounds[-3] > 2 else []
        return bounds

    def _deal_epoch(self, seed: int, epoch: int) -> list[np.ndarray]:
        random = np.random.default_rng([seed, epoch if self.settings.shuffle else 0, 2])
        # Ties are broken at random. Equal clips would otherwise keep their folders' order: one class a batch.
        batches = np.split(np.lexsort((random.random(len(self.lengths)), self.lengths)), self._bounds[1:-1])
        if not self.settings.shuffle or (self.settings.sortagrad and epoch == 0):
            return batches
        return [batches[index] for index in random.permutation(len(batches))]
