"""From a job to the classifier task's recipe: its data, its budget and its sizes."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import label_warnings, left_out, refuse_other_than_classes
from wavesmith.engine.world import World
from wavesmith.models.card import Card
from wavesmith.models.store import read_model
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.settings import fill_auto
from wavesmith.tasks.classifier.assessment import check_breakdown
from wavesmith.tasks.classifier.confounds import confound_warnings
from wavesmith.tasks.classifier.folds import cross_validate
from wavesmith.tasks.classifier.lessons import answer, taught_clips
from wavesmith.tasks.classifier.refusal import with_refusal
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.targets import Classes, SeveralLabels
from wavesmith.tasks.common.clip_task import DataNotes, TargetRecipe, clip_sizes
from wavesmith.tasks.common.labelled_clips import load_clips
from wavesmith.tasks.common.sizing import with_budget
from wavesmith.tasks.common.training_spec import OPTIMISER_SPACE, Job, TrainingSetup, TrainingSpec, read_presets

_PRESETS = Path(__file__).parent / "presets"


class ClassifierData(NamedTuple):
    job: Job[ClassifierSettings]
    training: Corpus
    validation: Corpus
    notes: DataNotes
    may_refit: bool
    """Whether the validation clips came from the training data, and may go back into it."""


def load_data(job: Job[ClassifierSettings]) -> ClassifierData:
    is_multi_label = job.settings.output.multi_label
    clips = load_clips(job, "several" if is_multi_label else "classes")
    corpus = clips.corpus
    if job.settings.data.labels != "as_written" and not is_multi_label:
        refuse_other_than_classes(corpus)
    warnings = [] if is_multi_label else label_warnings(corpus)
    if job.corpus is None:  # a fold has been told already
        warnings += confound_warnings(corpus)
    notes = DataNotes(warnings, [] if job.corpus else left_out(corpus))
    training, validation = clips.divided()
    is_split_off = job.validation_source(corpus) is None
    if not (is_split_off or job.held_out):
        notes.left_out.extend(left_out(validation))
    check_breakdown(validation, job.settings.report.by, job.settings.report.by_subject)
    return ClassifierData(clips.job, training, validation, notes, is_split_off and not job.is_teacher)


def set_up(job: Job[ClassifierSettings]) -> TrainingSetup:
    job, training, validation, notes, _ = load_data(job)
    if job.lessons:
        training = training.joined(taught_clips(job.lessons.apart_from(training, validation, job.settings.data)))
    settings = with_budget(job.settings, training.seconds / 3600)
    settings = fill_auto(settings, sizes(settings, training, job.world))
    kind = SeveralLabels if settings.output.multi_label else Classes
    return TargetRecipe("classifier", kind(replace(job, settings=settings), training, validation), notes).setup()


def _finish(recipe: TargetRecipe[ClassifierSettings]) -> None:
    saved = read_model(recipe.run.model)
    refusing = with_refusal(saved, recipe.settings, recipe.training, recipe.validation, recipe.world.device)
    if refusing is not saved:
        refusing.write()


def sizes(settings: ClassifierSettings, training: Corpus, world: World) -> dict[str, float | str]:
    return clip_sizes(settings, settings.batch, settings.output.head == "probe", training, world)


def _preset_for(init: Card) -> str:
    if init.tables(FrameNetworkSettings, "--init").encoder.is_adapted_frozen:
        return "released"
    if init.task != "classifier":
        return "pretrained"
    return "deepspeech2" if init.settings["encoder"]["kind"] == "deepspeech2" else "fast"


TRAINING = TrainingSpec(
    settings=ClassifierSettings,
    presets=read_presets(_PRESETS),
    format_1_presets=read_presets(_PRESETS / "format-1"),
    set_up=set_up,
    answer=answer,
    student_settings={"loss.label_noise": 0.3},
    monitor=TargetRecipe.monitor,
    finish=_finish,
    cross_validate=cross_validate,
    preset_for_init=_preset_for,
    search_space=OPTIMISER_SPACE | {"augment.noise": "0.0:0.8", "loss.dropout": "0.0:0.4"},
)
