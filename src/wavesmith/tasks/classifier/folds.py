"""Grouped cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from wavesmith.console import note, warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import assign_folds, group_warnings, inseparable, number_labels, with_groups
from wavesmith.errors import WavesmithError
from wavesmith.files import write_csv, write_json
from wavesmith.inference.seen import Seen
from wavesmith.metrics.classification import classification_figures
from wavesmith.tasks.base import Job
from wavesmith.tasks.classifier.model import ClassifierModel
from wavesmith.tasks.classifier.settings import ClassifierSettings

_SUSPECTS = 20
_COLUMNS = ("path", "label", "predicted", "confidence", "label_probability", "group", "fold")


def cross_validate(
    job: Job[ClassifierSettings], folds: int, fit: Callable[[Job[ClassifierSettings]], ClassifierModel]
) -> dict[str, Any]:
    """Each fold is an ordinary run that never sees its own clips, not even to choose or calibrate its model."""
    corpus = with_groups(job.load(job.data), job.settings.data.group_pattern)
    assigned, labels = assign_folds(corpus, folds), corpus.ordered(r.label for r in corpus.recordings)
    truth, _, _ = number_labels(corpus, labels)
    if any(len(set(truth[assigned != fold])) < 2 for fold in range(folds)):
        raise WavesmithError(f"{job.data}: without one of its {folds} folds, only one class is left. Add groups.")
    run, probabilities = job.model_folder.parent, np.zeros((len(corpus), len(labels)))
    warnings = Seen.by(job.init).leaks(corpus, "cross-validation")
    for warning in warnings:
        warn(warning)
    warnings += group_warnings(corpus, "cross-validation", [r.speaker for r in corpus.recordings if r.speaker])
    for fold in range(folds):
        note(f"Fold {fold + 1} of {folds}")
        inside, outside = np.flatnonzero(assigned == fold), np.flatnonzero(assigned != fold)
        model = fit(replace(job, corpus=corpus.select(outside), model_folder=run / f"folds-{folds}/{fold + 1}/model"))
        for index in inside.tolist():
            prediction = model.classify(corpus.samples(index))
            probabilities[index] = [prediction.probabilities.get(label, 0.0) for label in labels]

    correct = probabilities.argmax(1) == truth
    accuracies = [float(correct[assigned == fold].mean()) for fold in range(folds)]
    rows = _rows(corpus, labels, probabilities, truth, assigned)
    # A probability of 0 means that the fold's model never met the class, which says nothing of the label.
    mistakes = [row for row, right in zip(rows, correct, strict=True) if not right and row["label_probability"]]
    result = {
        **classification_figures(probabilities, truth, labels, inseparable(corpus)),
        "fold_accuracies": accuracies,
        "accuracy_mean": float(np.mean(accuracies)),
        "accuracy_deviation": float(np.std(accuracies, ddof=1)),
        "suspects": sorted(mistakes, key=lambda row: row["label_probability"] - row["confidence"])[:_SUSPECTS],
        "warnings": warnings,
    }
    if job.world.is_main:
        write_csv(run / "predictions.csv", _COLUMNS, (row.values() for row in rows))
        write_json(run / "cross_validation.json", result)
    return result


def _rows(
    corpus: Corpus, labels: list[str], probabilities: np.ndarray, truth: np.ndarray, assigned: np.ndarray
) -> list[dict[str, Any]]:
    cells = (
        (r.id, r.label, labels[row.argmax()], float(row.max()), float(row[own]), r.speaker, int(fold) + 1)
        for r, row, own, fold in zip(corpus.recordings, probabilities, truth, assigned, strict=True)
    )
    return [dict(zip(_COLUMNS, row, strict=True)) for row in cells]
