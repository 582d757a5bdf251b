"""`--max-megabytes`: a run's set-up, with a network that is narrowed until its model fits."""

from dataclasses import replace
from typing import Any

from torch import nn

from wavesmith.console import note, silenced
from wavesmith.errors import WavesmithError
from wavesmith.models.size import with_extras
from wavesmith.nn.devices import seed_torch
from wavesmith.settings import AUTO, as_table, fill_auto, flatten
from wavesmith.tasks.common.training_spec import Job, TrainingSetup, TrainingSpec

_WIDTH_STEP = 8
_NARROWEST = 16


def set_up_within_limit(training: TrainingSpec[Any], job: Job[Any]) -> TrainingSetup:
    setup = training.set_up(job)
    can_narrow = flatten(as_table(job.settings)).get("encoder.channels") == AUTO
    while not job.is_teacher and (megabytes := _expected_megabytes(setup)) > job.most_megabytes:
        sizes = flatten(as_table(setup.settings))
        if not can_narrow or sizes["encoder.channels"] <= _NARROWEST:
            can_teach = training.answer and not can_narrow
            check_size(megabytes, job, ", or have it teach a small model with --unlabelled" if can_teach else "")
        # Most of the weights grow with the square of the width.
        share = (job.most_megabytes / megabytes) ** 0.5
        width = max(_WIDTH_STEP * int(share * sizes["encoder.channels"] / _WIDTH_STEP), _NARROWEST)
        pooled = sizes["encoder.pooled"] * width // sizes["encoder.channels"]
        note(f"Narrowing the network to {width} channels, for --max-megabytes.")
        narrowed = fill_auto(job.settings, {"encoder.channels": width, "encoder.pooled": pooled})
        seed_torch(job.settings.training.seed, job.world.device)
        with silenced(True):
            setup = training.set_up(replace(job, settings=narrowed))
    return setup


def check_size(megabytes: float, job: Job[Any], remedy: str = "") -> None:
    if megabytes > job.most_megabytes:
        raise WavesmithError(
            f"--max-megabytes {job.most_megabytes:g}: this model needs {megabytes:.2f} MB. Raise the limit{remedy}."
        )


def _expected_megabytes(setup: TrainingSetup) -> float:
    network: nn.Module = setup.recipe.objective.model
    return with_extras(sum(tensor.nbytes for tensor in network.state_dict().values()) / 1e6, len(setup.data.files))
