"""From a job to a regressor's recipe, and its grouped cross-validation."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wavesmith.data.labels import left_out
from wavesmith.data.splits import assign_folds
from wavesmith.data.subgroups import subgroup_rows
from wavesmith.engine.recipe import Metrics
from wavesmith.files import write_json
from wavesmith.inference.inputs import clips_of
from wavesmith.metrics.caveats import as_stored
from wavesmith.models.card import Card
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.outputs import RunGuard
from wavesmith.settings import fill_auto
from wavesmith.tasks.common.clip_task import DataNotes, TargetRecipe, clip_sizes
from wavesmith.tasks.common.folds import fold_models, fold_warnings
from wavesmith.tasks.common.labelled_clips import load_clips
from wavesmith.tasks.common.sizing import with_budget
from wavesmith.tasks.common.training_spec import Fit, Job, TrainingSetup, TrainingSpec, read_presets
from wavesmith.tasks.regressor.assessment import Assessment
from wavesmith.tasks.regressor.model import RegressorModel
from wavesmith.tasks.regressor.target import Number, RegressorSettings


def set_up(job: Job[RegressorSettings]) -> TrainingSetup:
    clips = load_clips(job, "numbers")
    training, validation = clips.divided()
    for column in job.settings.report.by:  # A wrong name shows before the work.
        subgroup_rows(validation, column)
    settings = with_budget(clips.job.settings, training.seconds / 3600)
    is_probe = settings.output.head == "probe"
    settings = fill_auto(settings, clip_sizes(settings, settings.batch, is_probe, training, job.world))
    target = Number(replace(clips.job, settings=settings), training, validation)
    return TargetRecipe("regressor", target, DataNotes([], [] if job.corpus else left_out(clips.corpus))).setup()


def cross_validate(job: Job[RegressorSettings], folds: int, fit: Fit) -> Metrics:
    corpus = load_clips(job, "numbers").corpus
    assigned = assign_folds(corpus, folds)
    warnings = fold_warnings(job, corpus)
    truth, predicted, baseline, reach = np.zeros((4, len(corpus)))
    for rows, saved, runtime in fold_models(job, corpus, assigned, fit):
        part = corpus.select(rows)
        own = RegressorModel(saved, runtime)._assess(part, clips_of(part))
        truth[rows] = own.truth
        predicted[rows] = own.predicted
        baseline[rows] = own.baseline
        reach[rows] = own.reach
    judged = Assessment(corpus, own.unit, truth, predicted, baseline, reach)
    result = {
        **judged.figures(job.settings.report.by),
        "fold_maes": [float(np.abs(predicted - truth)[assigned == fold].mean()) for fold in range(folds)],
        "warnings": warnings,
        "left_out": left_out(corpus),
    }
    if job.world.is_main:
        judged.write(RunGuard(), job.run / "predictions.csv", assigned)
        stored = as_stored(result) | {"details": judged.plot_data()}
        write_json(job.run / "cross_validation.json", stored, indent=None)
    return result


def _preset_for(init: Card) -> str:
    return "released" if init.tables(FrameNetworkSettings, "--init").encoder.is_adapted_frozen else "pretrained"


TRAINING = TrainingSpec(
    settings=RegressorSettings,
    presets=read_presets(Path(__file__).parent / "presets"),
    set_up=set_up,
    monitor=TargetRecipe.monitor,
    cross_validate=cross_validate,
    preset_for_init=_preset_for,
)
