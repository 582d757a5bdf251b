"""From a job to the classifier task's recipe: its data, its budget and its sizes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import label_warnings, with_groups
from wavesmith.data.splits import hold_out_by_class
from wavesmith.engine.world import World
from wavesmith.models.card import Card
from wavesmith.settings import fill_auto
from wavesmith.tasks.classifier.folds import cross_validate
from wavesmith.tasks.classifier.recipe import ClassifierRecipe
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.sizing import choose_width, with_budget
from wavesmith.tasks.common.training_spec import OPTIMISER_SPACE, Job, TrainingSetup, TrainingSpec, read_presets

_PRESETS = Path(__file__).parent / "presets"


def set_up(job: Job[ClassifierSettings]) -> TrainingSetup:
    data = job.settings.data
    corpus = with_groups(job.corpus or job.load(job.data, data.read_options("train")), data.group_pattern)
    warnings = label_warnings(corpus)
    if source := job.validation_source(corpus):
        training = corpus
        validation = with_groups(job.load(source, data.read_options("valid")), data.group_pattern)
    else:
        training, validation = hold_out_by_class(corpus, data.validation_share)
    settings = with_budget(job.settings, training.seconds / 3600)
    settings = fill_auto(settings, _sizes(settings, training, job.world))
    return ClassifierRecipe(replace(job, settings=settings), training, validation, warnings).setup()


def _sizes(settings: ClassifierSettings, training: Corpus, world: World) -> dict[str, float]:
    seconds = training.lengths / SAMPLE_RATE
    crop = round(float(min(np.clip(np.median(seconds), 1, 4), seconds.max(), settings.batch.max_seconds / 3)), 2)
    # Two thirds of the width, in steps of 16: a few classes need less room than hundreds of voices.
    width = max(64, 16 * round(choose_width(settings, training.seconds / 3600, world) / 24))
    batch_seconds = 256 if world.device.type == "cuda" else 64
    return {
        "encoder.channels": width,
        "encoder.blocks": 4,
        "encoder.pooled": 2 * width,
        "adapter.size": 0,
        "batch.crop_seconds": crop,
        "batch.size": max(16, round(batch_seconds / max(crop, 1))),
    }


def _preset_for(init: Card) -> str:
    if init.task != "classifier":
        return "pretrained"
    return "deepspeech2" if init.settings["encoder"]["kind"] == "deepspeech2" else "fast"


TRAINING = TrainingSpec(
    settings=ClassifierSettings,
    presets=read_presets(_PRESETS),
    set_up=set_up,
    monitor=ClassifierRecipe.monitor,
    cross_validate=cross_validate,
    preset_for_init=_preset_for,
    search_space=OPTIMISER_SPACE | {"augment.noise": "0.0:0.8", "loss.dropout": "0.0:0.4"},
)
