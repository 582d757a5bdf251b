"""`evaluate`: a model's metrics on test data, which also go into its run's report."""

from pathlib import Path
from typing import Any

from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model
from wavesmith.options import as_flag
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.load import is_gallery, open_model
from wavesmith.workflows.released import locate


def evaluate(model: str | Path, data: str | Path, device: str, options: dict[str, Any]) -> dict[str, Any]:
    if is_gallery(model):
        from wavesmith.workflows import galleries

        return galleries.evaluate(model, data, device, options)
    saved = read_model(locate(model))
    if saved.card.task == "speaker":
        from wavesmith.workflows import diarize

        if diarize.is_diarization(data, options):
            return diarize.evaluate(saved, data, device, options)
    if foreign := options.keys() - set(find_task(saved.card.task).evaluate_options):
        raise WavesmithError(f"{as_flag(min(foreign))} does not apply to the task of {model}.")
    opened = open_model(saved, device)
    metrics: dict[str, Any] = opened.evaluate(data, **options)
    if not saved.graph:
        from wavesmith.workflows.report import keep_evaluation

        keep_evaluation(saved, str(data), options, metrics, opened._details)
    return metrics
