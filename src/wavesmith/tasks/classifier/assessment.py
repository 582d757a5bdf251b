"""From a corpus and a model's probabilities to every figure of a validation, an evaluation or a cross-validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypedDict

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import label_matrix, number_labels
from wavesmith.data.recording import LABEL_SEPARATOR
from wavesmith.data.splits import group_ids
from wavesmith.data.subgroups import subgroup_rows
from wavesmith.errors import WavesmithError
from wavesmith.metrics.classification import classification_metrics
from wavesmith.metrics.intervals import resampled_counts
from wavesmith.metrics.multi_label import multi_label_metrics
from wavesmith.metrics.ranking import class_curves, class_metrics

_MOST_CLASSES_IN_DETAIL = 100
_BULKY = ("confusion", "labels", "calibration_error")


class Refusals(TypedDict):
    """Counts of clips. The first three add up to all of them."""

    right: int
    mistakes: int
    """Those that were given a wrong label."""
    refused: int
    refused_share: float
    refused_rightly: int
    """Those among the refused that have none of the model's labels."""


@dataclass(frozen=True)
class Assessment:
    corpus: Corpus
    names: list[str]
    """The model's labels, then any that it does not know."""
    truth: np.ndarray
    """(clips, names) booleans."""
    probabilities: np.ndarray
    """(clips, names)."""
    thresholds: np.ndarray | None
    """(clips, names), if a clip may have several labels."""
    groups: np.ndarray
    unjudged: Sequence[str] = ()
    """Classes whose clips were left out. Others may still be taken for them."""
    refused: np.ndarray | None = None
    """For each clip, if the model refuses. The other figures judge a refused clip by its nearest label."""

    @classmethod
    def of(
        cls, corpus: Corpus, labels: list[str], probabilities: np.ndarray, thresholds: np.ndarray | None = None
    ) -> "Assessment":
        """`thresholds` are for each label, or for each clip and label."""
        truth, names, _ = (number_labels if thresholds is None else label_matrix)(corpus, labels)
        unknown = ((0, 0), (0, len(names) - len(labels)))
        if thresholds is None:
            truth = truth[:, None] == np.arange(len(names))
        else:
            thresholds = np.pad(np.broadcast_to(thresholds, probabilities.shape), unknown, constant_values=1)
        return cls(corpus, names, truth, np.pad(probabilities, unknown), thresholds, group_ids(corpus))

    @property
    def found(self) -> np.ndarray:
        if self.thresholds is None:
            return self.probabilities.argmax(1)[:, None] == np.arange(len(self.names))
        return self.probabilities >= self.thresholds

    @property
    def confidences(self) -> np.ndarray:
        return confidences(self.probabilities, None if self.thresholds is None else self.found)

    def predicted(self) -> list[str]:
        names = np.array(self.names, object)
        return [LABEL_SEPARATOR.join(names[row]) for row in self.found]

    def without(self, labels: list[str]) -> tuple["Assessment", list[int]]:
        """With these labels out of every figure. Returns the rows that remain, too."""
        kept = ~np.isin(self.names, labels)
        if self.thresholds is None:
            rows = np.flatnonzero(self.truth[:, kept].any(1)).tolist()
            return replace(self._select(rows), unjudged=labels), rows
        names = list(compress(self.names, kept))
        columns = (self.truth[:, kept], self.probabilities[:, kept], self.thresholds[:, kept])
        return Assessment(self.corpus, names, *columns, self.groups, refused=self.refused), list(
            range(len(self.corpus))
        )

    def plain_figures(self) -> dict[str, Any]:
        if self.thresholds is None:
            truth = self.truth.argmax(1)
            return classification_metrics(self.probabilities, truth, self.names, self.groups, self.unjudged)
        return multi_label_metrics(self.found, self.truth, self.names, self.groups)

    def figures(self, by: Sequence[str] = (), by_subject: bool = False) -> dict[str, Any]:
        metrics = self._with_class_figures()
        if self.refused is not None:
            metrics["refusals"] = self._refusals(self.refused)
        if by:
            metrics["subgroups"] = {column: self._subgroups(column) for column in by}
        if by_subject:
            metrics["by_subject"] = _lean(self._pooled()._with_class_figures())
        return metrics

    def curves(self) -> dict[str, dict[str, list[list[float]]]]:
        if len(self.names) > _MOST_CLASSES_IN_DETAIL:
            return {}
        columns = zip(self.names, self.probabilities.T, self.truth.T, strict=True)
        return {name: class_curves(scores, true) for name, scores, true in columns if true.any() and not true.all()}

    def _refusals(self, refused: np.ndarray) -> Refusals:
        is_right = (self.found == self.truth).all(1)
        is_unknown = ~self.truth[:, self.probabilities.any(0)].any(1)
        return Refusals(
            right=int((is_right & ~refused).sum()),
            mistakes=int((~is_right & ~refused).sum()),
            refused=int(refused.sum()),
            refused_share=float(refused.mean()),
            refused_rightly=int((refused & is_unknown).sum()),
        )

    def _with_class_figures(self) -> dict[str, Any]:
        metrics = self.plain_figures()
        if len(self.names) <= _MOST_CLASSES_IN_DETAIL:
            resamples = resampled_counts(self.groups)
            columns = zip(self.names, self.probabilities.T, self.truth.T, self.found.T, strict=True)
            for name, scores, is_true, is_found in columns:
                metrics["classes"][name] |= class_metrics(scores, is_true, is_found, self.groups, resamples)
        return metrics

    def _select(self, rows: Sequence[int]) -> "Assessment":
        thresholds = None if self.thresholds is None else self.thresholds[rows]
        arrays = (self.truth[rows], self.probabilities[rows], thresholds, self.groups[rows])
        refused = None if self.refused is None else self.refused[rows]
        return Assessment(self.corpus.select(rows), self.names, *arrays, self.unjudged, refused)

    def _subgroups(self, column: str) -> dict[str, dict[str, Any]]:
        parts = {value: self._select(rows) for value, rows in subgroup_rows(self.corpus, column).items()}
        return {value: _lean(part._with_class_figures()) for value, part in parts.items() if part.truth.any()}

    def _pooled(self) -> "Assessment":
        """A row for each subject and label, with the mean of those clips' probabilities."""
        members = defaultdict(list)
        for row, recording in enumerate(self.corpus.recordings):
            members[recording.speaker or f"\0{row}", self.truth[row].tobytes()].append(row)
        means = np.array([self.probabilities[rows].mean(0) for rows in members.values()])
        return replace(self._select([rows[0] for rows in members.values()]), probabilities=means)


def confidences(probabilities: np.ndarray, found: np.ndarray | None) -> np.ndarray:
    """The probability of the label; or with several, that of the least sure decision, for or against."""
    return probabilities.max(-1) if found is None else np.where(found, probabilities, 1 - probabilities).min(-1)


def check_breakdown(corpus: Corpus, by: Sequence[str], by_subject: bool) -> None:
    """So that a wrong name shows before the work."""
    for column in by:
        subgroup_rows(corpus, column)
    if by_subject and not any(recording.speaker for recording in corpus.recordings):
        raise WavesmithError(f"--by-subject: the clips of {corpus.source} have no groups. Give --group-column.")


def _lean(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metrics.items() if name not in _BULKY}
