"""The linear probe: how well a logistic regression tells labels apart from each clip's statistics."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import group_warnings, label_warnings, number_labels, with_groups
from wavesmith.data.recording import ReadOptions
from wavesmith.data.scratch import scratch_corpus
from wavesmith.data.splits import assign_folds, group_ids
from wavesmith.metrics.classification import classification_metrics
from wavesmith.models.provenance import Provenance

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
    def on(cls, data: Path, train: Path | None, pattern: str | None, options: ReadOptions) -> Iterator["Probe"]:
        if train is None and (data / "train").is_dir() and (data / "test").is_dir():
            train = data / "train"
            data = data / "test"
        with ExitStack() as scratch:
            test = with_groups(scratch.enter_context(scratch_corpus(data, options)), pattern)
            if train is None and "train" in test.parts and len(test.parts) > 1:
                train = data
            if train is None:
                yield cls(test, test)
            else:
                training = scratch.enter_context(scratch_corpus(train, replace(options, part="train")))
                yield cls(with_groups(training, pattern), test)

    @property
    def is_crossed(self) -> bool:
        return self.training is self.test

    @property
    def labels(self) -> list[str]:
        return self.training.ordered(recording.label for recording in self.training.recordings)

    def warnings(self) -> list[str]:
        warnings = label_warnings(self.training) + number_labels(self.test, self.labels)[2]
        fitted = Provenance.of(None).adding("training", self.training)
        warnings += [] if self.is_crossed else fitted.leaks(self.test, "test", uses=("training",))
        return warnings + group_warnings(self.test, "test", fitted.speakers["training"])

    def metrics(self, training_rows: np.ndarray, test_rows: np.ndarray) -> dict[str, Any]:
        classes = number_labels(self.training, self.labels)[0]
        (truth, names, _) = number_labels(self.test, self.labels)
        units = group_ids(self.test)
        probabilities = np.zeros((len(truth), len(self.labels)))
        if self.is_crossed:
            folds = assign_folds(self.test, max(2, min(_FOLDS, units.max() + 1)))
            splits = [(folds != fold, folds == fold) for fold in np.unique(folds)]
        else:
            splits = [(np.ones(len(classes), bool), np.ones(len(truth), bool))]
        for fitted, judged in splits:
            known = np.unique(classes[fitted])
            probe = fit_probe(training_rows[fitted], classes[fitted]) if len(known) > 1 else None
            probabilities[np.ix_(judged, known)] = probe.predict_proba(test_rows[judged]) if probe else 1
        return classification_metrics(probabilities, truth, names, units)
