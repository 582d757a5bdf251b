"""What a selection keeps in its run's folder: its candidates' runs, and its result."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from wavesmith.apps.selection.clock import Clock
from wavesmith.console import note
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import Budget
from wavesmith.files import read_json, write_bytes, write_json
from wavesmith.inference.runtime import Runtime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.common.training_spec import Fit, Job

_RESULT = "selection.json"


def fit_candidate(part: Job[Any], name: str, seconds: float, clock: Clock, fit: Fit) -> tuple[SavedModel, Runtime]:
    """Trains `part` as a run inside the selection's, whose folder and budget it still has. A begun one resumes."""
    folder = RunFolder(part.run / f"candidates-{part.settings.budget.minutes:g}" / re.sub(r"\W+", "-", name))
    minutes = folder.read_identity()["settings"]["budget"]["minutes"] if folder.has_work else round(seconds / 60, 4)
    settings = part.settings.model_copy(update={"budget": Budget(minutes=minutes)})
    started = clock.elapsed
    fitted = fit(replace(part, settings=settings, candidates={}, run=folder.path))
    # A run that was found on disk counts as the time that it took.
    last = json.loads(folder.metrics.read_bytes().splitlines()[-1])
    clock.credited_seconds += max(0.0, last["seconds"] - (clock.elapsed - started))
    return fitted


def finished_result(job: Job[Any]) -> Metrics | None:
    """That of an earlier command with the same budget."""
    path = job.run / _RESULT
    finished = read_json(path) if path.is_file() else {}
    if not finished or finished.get("minutes") != job.settings.budget.minutes or not RunFolder(job.run).model.exists():
        return None
    note(f"{job.run} is finished. A larger budget chooses again.")
    return dict(finished["metrics"])


def record_result(job: Job[Any], metrics: Metrics, details: Metrics, model: SavedModel, seconds: float) -> None:
    """Writes the model, as a run of one validation would. The result goes last, since it marks the work as finished."""
    folder = RunFolder(job.run)
    replace(model, folder=folder.model, card=model.card.model_copy(update={"figures": metrics})).write()
    parameters = sum(array.size for array in model.weights.values() if array.dtype == np.float32)
    write_json(folder.identity, folder.read_identity() | {"parameters": parameters})
    write_json(folder.details, details, indent=None)
    place = {"kind": "validation", "step": 0, "seconds": seconds, "signal_seconds": 0.0, "epoch": 0.0}
    record = place | metrics | {"best": True, "last": True, "validation_seconds": 0.0}
    write_bytes(folder.metrics, json.dumps(record).encode() + b"\n")
    write_json(job.run / _RESULT, {"minutes": job.settings.budget.minutes, "metrics": metrics})
