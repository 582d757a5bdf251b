"""Which clips make a batch. Each sampler is a pure function of the draw."""

import math
from functools import lru_cache

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.engine.recipe import BatchKey
from wavesmith.tasks.classifier.settings import BatchSettings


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
