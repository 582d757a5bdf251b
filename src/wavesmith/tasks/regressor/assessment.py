"""From predicted numbers to the figures, the plot and the table of a validation, an evaluation or folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.data.clip_table import write_clip_table
from wavesmith.data.corpus import Corpus
from wavesmith.data.numbers import numbers_of, unit_key
from wavesmith.data.splits import group_ids
from wavesmith.data.subgroups import subgroup_rows
from wavesmith.errors import WavesmithError
from wavesmith.files import number_cell
from wavesmith.metrics.regression import regression_metrics
from wavesmith.outputs import Guard

_POINTS_KEPT = 1000
_MISTAKES_KEPT = 10


def truth_in(corpus: Corpus, unit: str) -> np.ndarray:
    """The clips' values, which must be in the training data's unit if both state one."""
    values, own = numbers_of(corpus)
    if own and unit and unit_key(own) != unit_key(unit):
        raise WavesmithError(f"{corpus.source}: its numbers are in {own}, and the model's are in {unit}. Convert them.")
    return values


@dataclass(frozen=True)
class Assessment:
    corpus: Corpus
    unit: str
    truth: np.ndarray
    predicted: np.ndarray
    baseline: np.ndarray
    """For each clip, the mean of the values that its model was trained on."""
    reach: np.ndarray | None = None
    """Half the width of each clip's prediction interval. None for the clips that it was fitted to."""

    def figures(self, by: Sequence[str] = ()) -> dict[str, Any]:
        groups = group_ids(self.corpus)

        def of(rows: Sequence[int] | slice) -> dict[str, Any]:
            reach = None if self.reach is None else self.reach[rows]
            arrays = (self.predicted[rows], self.truth[rows], self.baseline[rows], groups[rows])
            return dict(regression_metrics(*arrays, reach))

        metrics = of(slice(None)) | {"unit": self.unit}
        if self.reach is not None:
            metrics["reach"] = float(self.reach.mean())
        if by:
            parts = {column: subgroup_rows(self.corpus, column) for column in by}
            metrics["subgroups"] = {
                name: {value: of(rows) for value, rows in own.items()} for name, own in parts.items()
            }
        return metrics

    def plot_data(self) -> dict[str, Any]:
        pairs = np.column_stack([self.truth, self.predicted])
        worst = np.argsort(-np.abs(self.predicted - self.truth))[:_MISTAKES_KEPT]
        return {
            "pairs": pairs[:: len(pairs) // _POINTS_KEPT + 1].tolist(),
            "largest_errors": [[self.corpus.recordings[row].id, *pairs[row].tolist()] for row in worst],
            "data": self.corpus.fingerprint,
        }

    def write(self, guard: Guard, path: Path, folds: np.ndarray | None = None) -> None:
        assert self.reach is not None
        numbers = {
            "label": self.truth,
            "predicted": self.predicted,
            "low": self.predicted - self.reach,
            "high": self.predicted + self.reach,
            "error": self.predicted - self.truth,
        }
        columns: dict[str, list[Any]] = {"path": [recording.id for recording in self.corpus.recordings]}
        columns |= {name: list(map(number_cell, column)) for name, column in numbers.items()}
        columns["group"] = [recording.speaker for recording in self.corpus.recordings]
        if folds is not None:
            columns["fold"] = (folds + 1).tolist()
        write_clip_table(guard, path, self.corpus, columns)
