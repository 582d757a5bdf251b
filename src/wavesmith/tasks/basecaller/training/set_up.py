"""From a job to the basecaller task's recipe: its data, its budget and its sizes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wavesmith.console import warn
from wavesmith.engine.world import World
from wavesmith.settings import AUTO, fill_auto
from wavesmith.tasks.basecaller.chunks.folder import Chunks
from wavesmith.tasks.basecaller.interchange.read_config import read_config
from wavesmith.tasks.basecaller.networks.level_net import LevelNetSettings
from wavesmith.tasks.basecaller.reads.scaling import OF_THE_READS, USUAL_SAMPLE_RATE
from wavesmith.tasks.basecaller.training.data import signal_of, that_fit, watched_chunks
from wavesmith.tasks.basecaller.training.hold_out import split
from wavesmith.tasks.basecaller.training.recipe import BasecallerRecipe
from wavesmith.tasks.basecaller.training.settings import BasecallerSettings, SimulateSettings
from wavesmith.tasks.basecaller.training.start import choices_for_start, without_wrong_chemistry
from wavesmith.tasks.basecaller.training.synthetic_share import MOST_SHARE, suitable_share
from wavesmith.tasks.common.sizing import choose_width, cores_of, with_budget
from wavesmith.tasks.common.training_spec import (
    OPTIMISER_SPACE,
    Job,
    RunData,
    TrainingSetup,
    TrainingSpec,
    read_presets,
)

_FRAMES_A_BASE = 1.8
_BUDGET_FACTOR = 4
"""An hour of current holds as much to learn as about this many hours of speech."""
# Bonito's batch of 64 chunks of 3,600 samples on a GPU, and four such chunks on a CPU.
_GPU_BATCH_SAMPLES = 230_000
_CPU_BATCH_SAMPLES = 14_400
_RECURRENT_BATCH_FACTOR = 2
"""A thread takes four chunks through an LSTM at once, so a batch of four would leave the others idle."""
_SAMPLES_A_CORE_MINUTE = 12e6
"""Roughly what `fast` trains on. A measured speed would make the same command train differently."""
_PRESETS = Path(__file__).parents[1] / "presets"


def set_up(job: Job[BasecallerSettings]) -> TrainingSetup:
    training, validation, warnings = split(job.data, job.valid, job.settings.data)
    inputs = {"training data": training.fingerprint, "validation data": validation.fingerprint}
    signal = signal_of(training, job.settings.signal, job.init)
    hours = len(training) * training.samples / (signal.sample_rate or USUAL_SAMPLE_RATE) / 3600
    settings = with_budget(job.settings.model_copy(update={"signal": signal}), _BUDGET_FACTOR * hours)
    settings = fill_auto(settings, _sizes(_width(settings, _BUDGET_FACTOR * hours, job.world), training, job))
    training = that_fit(training, settings)
    validation = that_fit(validation, settings)
    settings = without_wrong_chemistry(settings, job, training)
    if AUTO in (settings.optimiser.name, settings.optimiser.rate, settings.simulate.share):
        choices = {"simulate.share": suitable_share(training, _budget_samples(settings, training, job.world))}
        settings = fill_auto(settings, choices | choices_for_start(settings, job.init, training))
    if job.settings.simulate.share and not settings.simulate.share:
        _warn_of_idle_simulator(settings.simulate)
    watched = watched_chunks(settings)
    summary: dict[str, dict[str, float]] = {
        role: {"chunks": len(part), "samples each": part.samples, "bases": int(part.lengths.sum())}
        for role, part in (("Training", training), ("Validation", validation))
    }
    recipe = BasecallerRecipe(replace(job, settings=settings), training, validation, watched, warnings)
    warn(*recipe.warnings)
    return TrainingSetup(recipe, settings, RunData(inputs, summary, {}))


def _warn_of_idle_simulator(settings: SimulateSettings) -> None:
    usual_hint_weight = TRAINING.preset("fast")["simulate"]["hint_weight"]
    cause = "this run needs no synthetic chunks. Set simulate.share to have some."
    if settings.levels:
        warn(f"simulate.levels has no effect: {cause}")
    if settings.hint_weight not in (0, usual_hint_weight):
        warn(f"simulate.hint_weight has no effect: {cause}")


def _budget_samples(settings: BasecallerSettings, training: Chunks, world: World) -> float:
    budget = settings.budget
    if budget.minutes:
        return budget.minutes * cores_of(settings, world) * _SAMPLES_A_CORE_MINUTE
    chunks_a_step = int(settings.batch.size) * world.size * settings.optimiser.accumulate
    return training.samples * (budget.epochs * len(training) if budget.epochs else (budget.steps or 0) * chunks_a_step)


def _width(settings: BasecallerSettings, hours: float, world: World) -> int:
    """Synthetic chunks keep a wider network from memorising the real ones."""
    has_room = settings.simulate.share and not settings.budget.epochs
    return choose_width(settings, hours / (1 - MOST_SHARE) if has_room else hours, world)


def _sizes(width: int, training: Chunks, job: Job[BasecallerSettings]) -> dict[str, float]:
    usual, longest = np.quantile(training.lengths.clip(min=1), [0.5, 0.99])
    stride = min(round(training.samples / usual / _FRAMES_A_BASE), int(training.samples / longest), 32)
    is_recurrent = isinstance(encoder := job.settings.encoder, LevelNetSettings) and encoder.lstms > 0
    on_cpu = _CPU_BATCH_SAMPLES * (_RECURRENT_BATCH_FACTOR if is_recurrent else 1)
    batch_samples = _GPU_BATCH_SAMPLES if job.world.device.type == "cuda" else on_cpu
    return {
        "encoder.channels": max(32, 16 * round(width * (0.5 if is_recurrent else 0.75) / 16)),
        "encoder.blocks": (1 if width < 256 else 3) if is_recurrent else (6 if width < 192 else 9),
        "encoder.samples_a_frame": max(1, stride),
        "batch.size": max(2, round(batch_samples / training.samples)),
    }


TRAINING = TrainingSpec(
    settings=BasecallerSettings,
    presets=read_presets(_PRESETS),
    format_1_presets=read_presets(_PRESETS / "format-1"),
    set_up=set_up,
    monitor=BasecallerRecipe.monitor,
    read_config=read_config,
    network_tables=("signal", "encoder", "head", "calling"),
    keys_of_the_data=tuple(f"signal.{key}" for key in OF_THE_READS),
    preset_for_init=lambda init: "fine-tune",
    search_space=OPTIMISER_SPACE | {"augment.stretch": "0.0:0.2", "augment.noise": "0.0:0.3"},
)
