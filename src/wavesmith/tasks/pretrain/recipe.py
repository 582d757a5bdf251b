"""The pretrain task's recipe: batches and validation."""

import math

import numpy as np
import torch
from torch.optim.swa_utils import update_bn

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.augment.augmenter import Augmenter
from wavesmith.augment.distorter import Distorter, draw_distortions
from wavesmith.console import warn
from wavesmith.data.corpus import Corpus
from wavesmith.engine.recipe import Batch, BatchKey, Metrics, Monitor
from wavesmith.nn.devices import pick_precision, seed_torch
from wavesmith.tasks.common.recipe import ModelFacts, TaskRecipe
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.common.transfer import take_parts
from wavesmith.tasks.pretrain.chunks import ChunkSampler
from wavesmith.tasks.pretrain.objective import PretrainObjective
from wavesmith.tasks.pretrain.settings import PretrainSettings
from wavesmith.tasks.pretrain.workers import FeatureRegressor

# The chunks from which each target's mean and deviation are taken.
_STATISTICS_BATCHES = 16
_STATISTICS_CHUNKS = 16
_BATCH_NORM_BATCHES = 4


class PretrainRecipe(TaskRecipe[PretrainSettings]):
    monitor = Monitor("loss", higher_is_better=False)
    objective: PretrainObjective

    def __init__(
        self,
        job: Job[PretrainSettings],
        training: list[Corpus],
        validation: list[Corpus],
        distorters: list[Distorter],
    ) -> None:
        super().__init__("pretrain", job)
        settings = job.settings
        self.distorters = distorters
        self.training = ChunkSampler(training, settings.batch.positives == "name")
        self.validation = ChunkSampler(validation, settings.batch.positives == "name")
        self.size = int(settings.batch.size)
        self.length = settings.chunk_frames * settings.samples_a_frame
        self.batches_per_epoch = max(1, int(self.training.lengths.sum()) // self.length // self.size)
        self.augmenter = Augmenter(settings.augment, training[0])
        for use, part in (("training", training), ("validation", validation)):
            for corpus in part:
                self.provenance = self.provenance.adding(use, corpus)
        self.warnings = [w for corpus in validation for w in self.provenance.leaks(corpus, "validation", ("training",))]
        warn(*self.warnings)

        self.objective = PretrainObjective(settings).to(job.world.device)
        random = np.random.default_rng(0)
        drawn = (self.training.anchors(_STATISTICS_CHUNKS, random) for _ in range(_STATISTICS_BATCHES))
        chunks = (torch.from_numpy(self.training.cut(indices, self.length, random)) for indices in drawn)
        sample = [self.objective.scaled(batch.to(job.world.device)) for batch in chunks]
        for worker in self.objective.workers:
            if isinstance(worker, FeatureRegressor):
                worker.fit_statistics(sample)
        if job.init:
            take_parts(self.objective.model, job.init)

    def batch(self, key: BatchKey) -> Batch:
        return self._batch(self.training, key)

    def validate(self, step: int) -> Metrics:
        device = self.world.device
        precision = pick_precision(self.settings.training.precision, device)

        def fixed(sampler: ChunkSampler, number: int) -> dict[str, torch.Tensor]:
            key = BatchKey(0, number)
            seed_torch(key.torch_seed(), device)
            return {name: value.to(device) for name, value in self._batch(sampler, key).tensors.items()}

        def losses(number: int) -> dict[str, float]:
            return {name: float(loss) for name, loss in self.objective(1.0, **fixed(self.validation, number)).items()}

        count = math.ceil(int(self.settings.data.validation_chunks) / self.size)
        with torch.autocast(device.type, precision, precision != torch.float32):
            if step:  # running statistics lag far behind the weights in a run of few steps
                sample = (fixed(self.training, number) for number in range(_BATCH_NORM_BATCHES))
                update_bn((self.objective.inputs(**batch)[0] for batch in sample), self.objective.model.encoder)
            batches = self.world.divide(lambda share: list(map(losses, share)), count)
        means = {name: float(np.nan_to_num(np.mean([row[name] for row in batches]), nan=1e9)) for name in batches[0]}
        return means | {"chunks": count * self.size, "warnings": self.warnings}

    def facts(self) -> ModelFacts:
        return ModelFacts({"sample_rate": SAMPLE_RATE, "samples_a_frame": self.settings.samples_a_frame})

    def _batch(self, sampler: ChunkSampler, key: BatchKey) -> Batch:
        random = key.random()
        streams = self.objective.streams
        anchors = sampler.anchors(self.size, random)
        distorters = [self.distorters[owner] for owner in sampler.owners[anchors]]
        roles = [anchors]
        if "positives" in streams:
            roles += [sampler.positives(anchors, random), sampler.negatives(anchors, random)]
        tensors = {
            "chunks": torch.from_numpy(np.stack([sampler.cut(role, self.length, random) for role in roles])),
            "chosen": torch.from_numpy(self.objective.weigher.draw(key.seed, key.index)),
        }
        if "anchors" in streams:
            drawn = draw_distortions(distorters, self.length, random)
            tensors |= {f"anchors.{name}": value for name, value in drawn.items()}
        if "first_views" in streams:
            drawn = self.augmenter.draw(2 * self.size, self.length, random)
            tensors |= {f"views.{name}": value for name, value in drawn.items()}
            if any(distorter.is_active for distorter in self.distorters):
                drawn = draw_distortions(2 * distorters, self.length, random)
                tensors |= {f"distorted_views.{name}": value for name, value in drawn.items()}
        return Batch(tensors, len(streams) * self.size * self.length / SAMPLE_RATE)
