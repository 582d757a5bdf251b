"""`classify`: a table with a row for each recording, or for each window."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wavesmith.errors import WavesmithError
from wavesmith.inference.execution import Plan
from wavesmith.inference.options import ClassifyOptions, WindowOptions
from wavesmith.operations.tables import Table
from wavesmith.options import only
from wavesmith.tasks.classifier.labelling import LabelledWindow, Prediction
from wavesmith.tasks.classifier.model import ClassifierModel


def plan(model: ClassifierModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    shown = model.labels if options.get("probabilities") else []
    probabilities = [f"probability_{label}" for label in shown]

    def cells(prediction: Prediction | None, *times: float) -> list[object]:
        if prediction is None:
            return ["", "", *times, *[""] * len(shown), ""]
        each = [prediction.probabilities[name] for name in shown]
        return [prediction.label, prediction.confidence, *times, *each, prediction.nearest]

    def window_rows(windows: list[LabelledWindow]) -> list[list[object]]:
        return [cells(window.prediction, window.start, window.end) for window in windows]

    table: Table[Any]
    if "window" in options:
        columns = ["label", "confidence", "start", "end", *probabilities, "nearest"]
        table = Table(out, model._labeller.windows(only(WindowOptions, options)), columns, window_rows, options)
    elif "hop" in options:
        raise WavesmithError("--hop needs --window.")
    else:
        work = model._labeller.recordings(only(ClassifyOptions, options))
        columns = ["label", "confidence", *probabilities, "nearest"]
        table = Table(out, work, columns, lambda best: [cells(best)], options)
    return table.work.plan(inputs, table, options.get("channel"), bool(options.get("keep_columns")))
