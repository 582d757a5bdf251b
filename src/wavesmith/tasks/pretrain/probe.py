"""The linear probe: how well a logistic regression tells labels apart from each clip's statistics."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import choose_field, group_warnings, with_groups
from wavesmith.data.labels import label_warnings, number_labels, with_labels
from wavesmith.data.name_fields import NO_FIELD
from wavesmith.data.recording import ReadOptions
from wavesmith.data.scratch import scratch_corpus
from wavesmith.data.splits import assign_folds, group_ids, in_one_fold, unlearnt_text
from wavesmith.metrics.classification import classification_metrics
from wavesmith.models.provenance import Provenance
from wavesmith.notices import Notice
from wavesmith.settings import AUTO

_FOLDS = 5


def fit_probe(rows: np.ndarray, labels: np.ndarray) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(rows, labels)


@dataclass(frozen=True)
class Probe:
    """Fitted to `training` and judged on `test` or, where they are one corpus, cross-validated."""

    training: Corpus
    test: Corpus

    @classmethod
    @contextmanager
    def on(
        cls, data: Path, train: Path | None, pattern: str | None, ignore_names: bool, options: ReadOptions
    ) -> Iterator["Probe"]:
        with ExitStack() as scratch:
            test = training = with_labels(scratch.enter_context(scratch_corpus(data, options)))
            if train or ("train" in test.parts and len(test.parts) > 1):
                listed = scratch.enter_context(scratch_corpus(train or data, replace(options, part="train")))
                training = with_labels(listed)
            field = choose_field(training, pattern, NO_FIELD if ignore_names else AUTO)
            grouped = with_groups(test, pattern, field)
            yield cls(grouped if training is test else with_groups(training, pattern, field), grouped)

    @property
    def is_crossed(self) -> bool:
        return self.training is self.test

    @property
    def labels(self) -> list[str]:
        return self.training.ordered(recording.label for recording in self.training.recordings)

    @cached_property
    def folds(self) -> np.ndarray:
        return assign_folds(self.test, max(2, min(_FOLDS, group_ids(self.test).max() + 1)))

    @cached_property
    def unlearnt(self) -> list[str]:
        if not self.is_crossed:
            return []
        truth = number_labels(self.test, self.labels)[0][:, None] == np.arange(len(self.labels))
        return in_one_fold(truth, self.labels, self.folds, self.test.source, fewest=2)

    def warnings(self) -> list[str]:
        warnings = label_warnings(self.training) + number_labels(self.test, self.labels)[2]
        if self.unlearnt:
            warnings.append(Notice("left_out", f"Left out: {unlearnt_text(self.unlearnt)}"))
        fitted = Provenance.of(None).adding("training", self.training)
        warnings += [] if self.is_crossed else fitted.leaks(self.test, "test", uses=("training",))
        return warnings + group_warnings(self.test, "test", fitted.speakers["training"])

    def metrics(self, training_rows: np.ndarray, test_rows: np.ndarray) -> dict[str, Any]:
        classes = number_labels(self.training, self.labels)[0]
        truth, names, _ = number_labels(self.test, self.labels)
        probabilities = np.zeros((len(truth), len(self.labels)))
        if self.is_crossed:
            splits = [(self.folds != fold, self.folds == fold) for fold in np.unique(self.folds)]
        else:
            splits = [(np.ones(len(classes), bool), np.ones(len(truth), bool))]
        for fitted, judged in splits:
            probe = fit_probe(training_rows[fitted], classes[fitted])
            probabilities[np.ix_(judged, probe.classes_)] = probe.predict_proba(test_rows[judged])
        rows = ~np.isin(names, self.unlearnt)[truth]
        return classification_metrics(
            probabilities[rows], truth[rows], names, group_ids(self.test)[rows], self.unlearnt
        )
