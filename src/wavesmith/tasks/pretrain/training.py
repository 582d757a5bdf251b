"""The pretrain task's recipe: batches, validation and the published model."""

import math
from pathlib import Path

import numpy as np
import torch
from torch.optim.swa_utils import update_bn

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data.augment import Augmenter
from wavesmith.data.corpus import Corpus
from wavesmith.data.pase_lists import has_part
from wavesmith.engine.recipe import Batch, Draw, Figures, Monitor
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.inference.seen import Seen
from wavesmith.inference.torch_runtime import load_weights, weights_of
from wavesmith.nn.devices import pick_precision
from wavesmith.settings import as_table, check, fill_auto
from wavesmith.tasks.base import Job, Prepared, with_budget
from wavesmith.tasks.pretrain.chunks import ChunkSampler, hold_out
from wavesmith.tasks.pretrain.distorting import Distorter, draw_distortions
from wavesmith.tasks.pretrain.distortion_settings import Distortions
from wavesmith.tasks.pretrain.importing import read_config
from wavesmith.tasks.pretrain.network import PretrainObjective
from wavesmith.tasks.pretrain.settings import PretrainSettings, Source
from wavesmith.tasks.pretrain.workers import FeatureRegressor
from wavesmith.tasks.sizing import choose_width

_STATISTICS_BATCHES, _STATISTICS_CHUNKS, _CALIBRATION_BATCHES = 16, 16, 4


def prepare(job: Job[PretrainSettings]) -> Prepared:
    data = job.settings.data
    sources = [Source(path=str(job.data), root=data.root), *data.more]
    corpora = [job.load(source.path, root=source.root) for source in sources]
    if job.valid:
        training, validation = corpora, [job.load(job.valid, root=data.root, part="valid")]
    else:
        parts = [_split(corpus, source, job) for corpus, source in zip(corpora, sources, strict=True)]
        training, validation = [part[0] for part in parts], [part[1] for part in parts]

    hours = sum(corpus.seconds for corpus in training) / 3600
    settings = with_budget(job.settings, 2 * hours)
    settings = fill_auto(settings, _sizes(settings, training, hours, job))
    distorters = [Distorter(_distortions(s, settings), corpus) for s, corpus in zip(sources, training, strict=True)]
    recipe = PretrainRecipe(job, settings, training, validation, distorters)
    sounds = {"sounds for distortion": "+".join(distorter.fingerprint for distorter in distorters)}
    return Prepared.of(recipe, settings, training, validation, sounds | recipe.augmenter.inputs)


def _split(corpus: Corpus, source: Source, job: Job[PretrainSettings]) -> tuple[Corpus, Corpus]:
    if has_part(Path(source.path), "valid"):
        return corpus, job.load(source.path, root=source.root, part="valid")
    return hold_out(corpus, job.settings.data.validation_share)


def _distortions(source: Source, settings: PretrainSettings) -> Distortions:
    if source.distortions is None:
        return settings.distortions
    return check(Distortions, read_config(Path(source.distortions)).get("distortions", {}), source.distortions)


def _sizes(
    settings: PretrainSettings, training: list[Corpus], hours: float, job: Job[PretrainSettings]
) -> dict[str, float]:
    width, on_gpu = max(64, 16 * round(choose_width(settings, hours, job.world) / 20)), job.world.device.type == "cuda"
    usual_seconds = float(np.median(np.concatenate([corpus.lengths for corpus in training]))) / SAMPLE_RATE
    is_heavy = settings.encoder.kind == "pase"
    return {
        "encoder.channels": width,
        "encoder.blocks": 4,
        "encoder.pooled": 3 * width,
        "batch.chunk_seconds": round(min(max(usual_seconds, 0.5), 1.0), 2),
        "batch.size": (16 if on_gpu else 4) if is_heavy else (256 if on_gpu else 64),
        "data.validation_chunks": (256 if on_gpu else 32) if is_heavy else 1024,
    }


class PretrainRecipe:
    monitor = Monitor("loss", higher_is_better=False)

    def __init__(
        self,
        job: Job[PretrainSettings],
        settings: PretrainSettings,
        training: list[Corpus],
        validation: list[Corpus],
        distorters: list[Distorter],
    ) -> None:
        self.settings, self.world, self.model_folder, self.distorters = (
            settings,
            job.world,
            job.model_folder,
            distorters,
        )
        self.training, self.validation = (
            ChunkSampler(part, settings.batch.positives == "name") for part in (training, validation)
        )
        self.size, self.length = int(settings.batch.size), settings.chunk_frames * settings.samples_a_frame
        self.batches_per_epoch = max(1, int(self.training.lengths.sum()) // self.length // self.size)
        self.augmenter, self.seen = Augmenter(settings.augment, training[0]), Seen.by(job.init)
        for use, part in (("training", training), ("validation", validation)):
            for corpus in part:
                self.seen = self.seen.adding(use, corpus)

        self.objective = PretrainObjective(settings).to(job.world.device)
        random = np.random.default_rng(0)
        drawn = (self.training.anchors(_STATISTICS_CHUNKS, random) for _ in range(_STATISTICS_BATCHES))
        chunks = (torch.from_numpy(self.training.cut(indices, self.length, random)) for indices in drawn)
        sample = [self.objective.scaled(batch.to(job.world.device)) for batch in chunks]
        for worker in self.objective.workers:
            if isinstance(worker, FeatureRegressor):
                worker.fit_statistics(sample)
        if job.init:
            load_weights(self.objective.model, job.init)

    def batch(self, draw: Draw) -> Batch:
        return self._batch(self.training, draw)

    def validate(self, step: int) -> Figures:
        device = self.world.device
        precision = pick_precision(self.settings.training.precision, device)

        def fixed(sampler: ChunkSampler, number: int) -> dict[str, torch.Tensor]:
            torch.manual_seed((draw := Draw(0, number)).torch_seed())
            return {name: value.to(device) for name, value in self._batch(sampler, draw).tensors.items()}

        def losses(number: int) -> dict[str, float]:
            return {name: float(loss) for name, loss in self.objective(1.0, **fixed(self.validation, number)).items()}

        count = math.ceil(int(self.settings.data.validation_chunks) / self.size)
        with torch.autocast(device.type, precision, precision != torch.float32):
            if step:  # running statistics lag far behind the weights in a run of few steps
                sample = (fixed(self.training, number) for number in range(_CALIBRATION_BATCHES))
                update_bn((self.objective.inputs(**batch)[0] for batch in sample), self.objective.model.encoder)
            batches = self.world.divide(lambda share: list(map(losses, share)), count)
        means = {name: float(np.nan_to_num(np.mean([row[name] for row in batches]), nan=1e9)) for name in batches[0]}
        return means | {"chunks": count * self.size}

    def publish(self, figures: Figures) -> None:
        card = Card(
            task="pretrain",
            settings=as_table(self.settings),
            preprocessing={"sample_rate": SAMPLE_RATE, "samples_a_frame": self.settings.samples_a_frame},
            figures=figures,
            seen_speakers=self.seen.speakers,
        )
        SavedModel(self.model_folder, card, weights_of(self.objective.model), self.seen.extras).write()

    def _batch(self, sampler: ChunkSampler, draw: Draw) -> Batch:
        random, streams = draw.random(), self.objective.streams
        roles = [anchors := sampler.anchors(self.size, random)]
        if "positives" in streams:
            roles += [sampler.positives(anchors, random), sampler.negatives(anchors, random)]
        tensors = {
            "chunks": torch.from_numpy(np.stack([sampler.cut(role, self.length, random) for role in roles])),
            "chosen": torch.from_numpy(self.objective.weigher.draw(draw.seed, draw.index)),
        }
        if "anchors" in streams:
            drawn = draw_distortions([self.distorters[owner] for owner in sampler.owners[anchors]], self.length, random)
            tensors |= {f"anchors.{name}": value for name, value in drawn.items()}
        if "first_views" in streams:
            drawn = self.augmenter.draw(2 * self.size, self.length, random)
            tensors |= {f"views.{name}": value for name, value in drawn.items()}
        return Batch(tensors, len(streams) * self.size * self.length / SAMPLE_RATE)
