"""`predict`: a table with a row for each recording, from any model that gives one result for a whole clip."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wavesmith.errors import WavesmithError
from wavesmith.inference.execution import Plan
from wavesmith.inference.options import SlidingOptions
from wavesmith.inference.predicting import PredictingModel
from wavesmith.operations import classify
from wavesmith.operations.tables import Table
from wavesmith.options import only
from wavesmith.tasks.classifier.model import ClassifierModel


def plan(
    model: ClassifierModel | PredictingModel[Any], inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]
) -> Plan:
    if isinstance(model, ClassifierModel):
        return classify.plan(model, inputs, out, options)

    def window_rows(windows: list[Any]) -> list[list[object]]:
        return [[*model._cells(window), window.start, window.end] for window in windows]

    if "window" in options:
        work = model._windows(only(SlidingOptions, options))
        table = Table(out, work, [*model._columns, "start", "end"], window_rows, options)
    elif "hop" in options:
        raise WavesmithError("--hop needs --window.")
    else:
        table = Table(out, model._prediction, model._columns, lambda result: [model._cells(result)], options)
    return table.work.plan(inputs, table, options.get("channel"), bool(options.get("keep_columns")))
