"""A run whose model is fitted at once. Its folder is like that of a run of one validation."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RunFolder
from wavesmith.files import write_bytes, write_json
from wavesmith.metrics.caveats import as_stored
from wavesmith.models.size import expected_megabytes
from wavesmith.tasks.common.training_spec import FitAtOnce, Job
from wavesmith.tasks.registry import find_task
from wavesmith.workflows import runs
from wavesmith.workflows.request import Basis
from wavesmith.workflows.size_limit import check_size


def fit_job(prepare: Callable[[Job[Any]], FitAtOnce], job: Job[Any], basis: Basis, restart: bool) -> Metrics:
    """The same command fits it again, to the same result."""
    folder = RunFolder(job.run)
    with runs.claimed(job, restart) as resumed:
        settings, data, fit = prepare(resumed)
        job = replace(job, settings=settings)
        runs.record(job, basis, data, find_task(job.task).training().monitor)
        with runs.reported(job, data, "Fitting"):
            started = time.monotonic()
            model, metrics = fit()
            check_size(expected_megabytes(model), job)
            write_json(folder.details, metrics.pop("details"), indent=None)
            metrics = as_stored(metrics) | {"at_once": True}
            replace(model, folder=folder.model).write()
            parameters = sum(array.size for array in model.weights.values())
            write_json(folder.identity, folder.read_identity() | {"parameters": parameters})
            place = {"kind": "validation", "step": 0, "epoch": 0.0, "best": True, "last": True}
            times = {"seconds": time.monotonic() - started, "signal_seconds": 0.0, "validation_seconds": 0.0}
            write_bytes(folder.metrics, json.dumps(place | times | metrics).encode() + b"\n")
    return runs.run_result(job, metrics, None)
