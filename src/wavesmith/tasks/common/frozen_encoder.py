"""One vector for each clip from a network that does not change, as recorded and in augmented copies."""

import json
import time
from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import Tensor

from wavesmith.augment.augmenter import Augmenter
from wavesmith.augment.pipeline import augment_waveforms, augmented_features
from wavesmith.console import tracked
from wavesmith.data.corpus import Corpus
from wavesmith.data.feature_cache import FeatureCache
from wavesmith.digests import new_hasher
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.torch_runtime import TorchRuntime, weights_of
from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import seed_torch, size_limited
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.settings import as_table, fill_auto, updated
from wavesmith.tasks.common.transfer import take_parts

_SHARD_SECONDS = 1200
"""Of audio. A command that is killed loses no more work than this."""
_TIMED_CPU_SECONDS = 12


def frozen_network(model: SavedModel, rate: int, level: bool = True) -> tuple[ClipNetwork, ClipNetworkSettings]:
    """Any audio model without its head, in eval mode, for audio at `rate`. With `level`, loudness has no effect."""
    settings = updated(encoder_settings(model), {"input.level": level})
    return network_of(model, settings, rate), settings


def encoder_settings(model: SavedModel) -> ClipNetworkSettings:
    if model.card.export or model.card.task in ("basecaller", "segmentation"):
        raise WavesmithError(f"{model.folder}: is exported, or has no audio encoder, so it cannot be a candidate.")
    return fill_auto(model.card.tables(ClipNetworkSettings, model.folder), {"adapter.size": 0})


def network_of(model: SavedModel, settings: ClipNetworkSettings, rate: int) -> ClipNetwork:
    with size_limited(model.folder):
        network = ClipNetwork(settings)
    take_parts(network, model)
    network.listen_at(rate)
    return network.eval()


class FrozenEncoder:
    def __init__(
        self,
        network: ClipNetwork,
        settings: ClipNetworkSettings,
        augmenter: Augmenter,
        window_seconds: float,
        world: World,
        keeps_vectors: bool,
        is_pooled: bool = False,
    ) -> None:
        """The vectors are the network's embeddings or, with `is_pooled`, its statistics before their projection."""
        if augmenter.settings.copies:
            raise WavesmithError("augment.copies does not apply here. Set probe.copies or compensation.copies.")
        self.network = network
        self._read = network.pool if is_pooled else network.embed_features
        self.identity = [is_pooled, *_identity(network, settings)] if keeps_vectors else None
        self.augmenter = augmenter
        self.window_seconds = window_seconds
        self.world = world
        self.recalled_seconds = 0.0
        """Of the audio whose vectors were found in the cache."""

    @cached_property
    def cost(self) -> float:
        """The seconds that a second of the training audio takes here, on all processes together."""
        corpus = self.augmenter.training
        return seconds_a_second(self.embed, corpus, self.window_seconds, self.world) / self.world.size

    def embed(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self._read(*self.network.features(waveforms, lengths))

    def vectors(self, corpus: Corpus, copy: int = 0) -> np.ndarray:
        """(clips, size). Copy 0 is the audio as it is."""
        cache = self._cache(corpus, copy)
        keys = corpus.content_keys()
        known = self.world.from_main(lambda: cache.read(keys) if cache else {})
        is_known = np.array([key in known for key in keys])
        self.recalled_seconds += corpus.lengths[is_known].sum() / corpus.rate
        missing = np.flatnonzero(~is_known)
        shard_numbers = np.cumsum(corpus.lengths[missing]) // (_SHARD_SECONDS * corpus.rate)
        shards = [missing[shard_numbers == number] for number in np.unique(shard_numbers)]
        for rows in tracked(shards, "Features", len(shards)):
            computed = self.compute(corpus.select(rows), copy)
            names = [keys[row] for row in rows]
            known |= dict(zip(names, computed, strict=True))
            if cache:
                self.world.from_main(lambda: cache.add(names, computed))  # noqa: B023
        return np.stack([known[key] for key in keys])

    def _cache(self, corpus: Corpus, copy: int) -> FeatureCache | None:
        if self.identity is None:
            return None
        augment = [copy, as_table(self.augmenter.settings), self.augmenter.inputs] if copy else []
        identity = [self.identity, corpus.rate, self.window_seconds, *augment]
        return FeatureCache(corpus.source, json.dumps(identity, sort_keys=True))

    def compute(self, corpus: Corpus, copy: int = 0) -> np.ndarray:
        """Without the cache. The same clips and copy get the same augmentation."""
        world = self.world
        random = np.random.default_rng([copy, int(corpus.fingerprint, 16), world.rank])
        seed_torch(int(random.integers(2**32)), world.device)

        def embed_augmented(waveforms: Tensor, lengths: Tensor | None) -> Tensor:
            settings = self.augmenter.settings
            drawn = self.augmenter.draw(len(waveforms), waveforms.shape[1], random)
            sounds = {name: sound.to(world.device) for name, sound in drawn.items()}
            waveforms = augment_waveforms(waveforms, settings, **sounds)
            return self._read(*augmented_features(self.network.features, waveforms, lengths, settings))

        runtime = TorchRuntime(embed_augmented if copy else self.embed, world.device)
        pipeline = mean_pipeline(runtime, self.window_seconds, corpus.rate)
        return np.nan_to_num(world.divide(lambda rows: pipeline.run(clips_of(corpus, rows)), len(corpus)))


def _identity(network: ClipNetwork, settings: ClipNetworkSettings) -> list[object]:
    hasher = new_hasher()
    for part in network.transferable_parts().values():
        for array in weights_of(part).values():
            hasher.update(array.tobytes())
    tables = as_table(settings)
    return [hasher.hexdigest(), *(tables[name] for name in ClipNetworkSettings.model_fields)]


def seconds_a_second(network: Callable[..., Tensor], corpus: Corpus, window_seconds: float, world: World) -> float:
    """What a second of audio costs on one process, timed on a few crops of the usual length."""
    length = round(min(np.median(corpus.lengths), window_seconds * corpus.rate))
    runtime = TorchRuntime(network, world.device)
    timed_samples = runtime.batch_samples if world.device.type == "cuda" else _TIMED_CPU_SECONDS * corpus.rate
    count = max(1, timed_samples // length)
    crops = corpus.random_crops(np.arange(count) % len(corpus), length, np.random.default_rng(0))
    lengths = np.full(count, length)
    runtime(crops[:1], lengths[:1])
    started = time.perf_counter()
    runtime(crops, lengths)
    elapsed = time.perf_counter() - started
    return world.from_main(lambda: elapsed * corpus.rate / (count * length))
