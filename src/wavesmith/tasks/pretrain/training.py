"""From a job to the pretrain task's recipe: its data, its budget and its sizes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.augment.distorter import Distorter
from wavesmith.augment.distortion_settings import Distortions
from wavesmith.data.corpus import Corpus
from wavesmith.data.formats.pase_lists import has_part
from wavesmith.data.groups import choose_field, with_groups
from wavesmith.data.recording import Part
from wavesmith.errors import WavesmithError
from wavesmith.settings import check, fill_auto
from wavesmith.tasks.common.sizing import choose_width, with_budget
from wavesmith.tasks.common.training_spec import Job, RunData, TrainingSetup, TrainingSpec, read_presets
from wavesmith.tasks.pretrain.chunks import FEWEST_SUBJECTS, hold_out_sessions
from wavesmith.tasks.pretrain.pase_config import read_config
from wavesmith.tasks.pretrain.recipe import PretrainRecipe
from wavesmith.tasks.pretrain.settings import PretrainSettings, Source

_BUDGET_FACTOR = 2
"""Learning without labels takes about this many times as long as with them."""


def set_up(job: Job[PretrainSettings]) -> TrainingSetup:
    if job.settings.features.rate != SAMPLE_RATE:
        raise WavesmithError("Pretraining's workers predict features of speech at 16 kHz. Leave out --sample-rate.")
    if not job.settings.encoder.is_trainable:
        raise WavesmithError("An ONNX encoder is frozen, so it cannot be pretrained. It can start a classifier.")
    data = job.settings.data
    sources = [Source(path=str(job.data), root=data.root), *data.more]
    corpora = [_load(source, "train", job) for source in sources]
    if job.valid:
        training = corpora
        validation = [_load(Source(path=str(job.valid), root=data.root), "valid", job)]
    else:
        parts = [_split(corpus, source, job) for corpus, source in zip(corpora, sources, strict=True)]
        training = [part[0] for part in parts]
        validation = [part[1] for part in parts]

    hours = sum(corpus.seconds for corpus in training) / 3600
    settings = with_budget(job.settings, _BUDGET_FACTOR * hours)
    settings = fill_auto(settings, _sizes(settings, training, hours, job))
    distorters = [Distorter(_distortions(s, settings), corpus) for s, corpus in zip(sources, training, strict=True)]
    recipe = PretrainRecipe(replace(job, settings=settings), training, validation, distorters)
    sounds = {"sounds for distortion": "+".join(distorter.fingerprint for distorter in distorters)}
    return TrainingSetup(recipe, settings, RunData.of(training, validation, sounds | recipe.augmenter.inputs))


def _split(corpus: Corpus, source: Source, job: Job[PretrainSettings]) -> tuple[Corpus, Corpus]:
    if corpus.parts >= {"train", "valid"} or has_part(Path(source.path), "valid"):
        return corpus, _load(source, "valid", job)
    data = job.settings.data
    return hold_out_sessions(
        corpus, data.validation_share, [] if data.legacy_split else _subjects(corpus, data.name_field)
    )


def _subjects(corpus: Corpus, field: str) -> list[str]:
    """Many top folders are taken for speakers, and a few for classes."""
    names = [recording.speaker or recording.label for recording in corpus.recordings]
    if len(set(names)) >= FEWEST_SUBJECTS:
        return names
    grouped = with_groups(corpus, None, choose_field(corpus, None, field))
    return [recording.speaker for recording in grouped.recordings]


def _load(source: Source, part: Part, job: Job[PretrainSettings]) -> Corpus:
    return job.load(source.path, replace(job.settings.data.read_options(part), root=source.root))


def _distortions(source: Source, settings: PretrainSettings) -> Distortions:
    if source.distortions is None:
        return settings.distortions
    return check(Distortions, read_config(Path(source.distortions)).get("distortions", {}), source.distortions)


def _sizes(
    settings: PretrainSettings, training: list[Corpus], hours: float, job: Job[PretrainSettings]
) -> dict[str, float]:
    width = max(64, 16 * round(choose_width(settings, hours, job.world) / 20))
    on_gpu = job.world.device.type == "cuda"
    usual_seconds = float(np.median(np.concatenate([corpus.lengths for corpus in training]))) / SAMPLE_RATE
    is_heavy = settings.features.output_kind == "waveform" and settings.encoder.kind != "custom"
    heavy_validation_chunks = 256 if on_gpu else 32
    return {
        "encoder.channels": width,
        "encoder.blocks": 4,
        "encoder.pooled": 3 * width,
        "batch.chunk_seconds": round(min(max(usual_seconds, 0.5), 1.0), 2),
        "batch.size": (4 if is_heavy else 64) * (4 if on_gpu else 1),
        "data.validation_chunks": heavy_validation_chunks if is_heavy else 1024,
    }


TRAINING = TrainingSpec(
    settings=PretrainSettings,
    presets=read_presets(Path(__file__).parent / "presets"),
    set_up=set_up,
    monitor=PretrainRecipe.monitor,
    read_config=read_config,
    network_tables=("features", "encoder"),
    preset_for_init=lambda init: "pase+" if init.settings["encoder"]["kind"] == "pase" else "fast",
)
