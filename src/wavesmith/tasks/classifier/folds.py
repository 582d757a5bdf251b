"""Grouped cross-validation."""

from dataclasses import replace
from typing import Any

import numpy as np

from wavesmith.console import note, warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import group_warnings, number_labels, with_groups
from wavesmith.data.splits import assign_folds, group_ids
from wavesmith.engine.recipe import Metrics
from wavesmith.errors import WavesmithError
from wavesmith.files import write_csv, write_json
from wavesmith.inference.inputs import clips_of
from wavesmith.metrics.classification import classification_metrics
from wavesmith.metrics.counts import for_storage
from wavesmith.models.provenance import Provenance
from wavesmith.outputs import OutputKind, claim_file, first_bytes
from wavesmith.tasks.classifier.model import probability_pipeline
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.training_spec import Job, Workshop

_SUSPECTS = 20
_COLUMNS = ("path", "label", "predicted", "confidence", "label_probability", "group", "fold")
_PREDICTIONS = OutputKind(
    "the predictions of a cross-validation", lambda path: first_bytes(path).startswith(",".join(_COLUMNS).encode())
)


def cross_validate(job: Job[ClassifierSettings], folds: int, workshop: Workshop) -> Metrics:
    """Each fold is an ordinary run that never sees its own clips, not even to choose or calibrate its model."""
    corpus = with_groups(job.load(job.data, job.settings.data.read_options("train")), job.settings.data.group_pattern)
    assigned = assign_folds(corpus, folds)
    labels = corpus.ordered(r.label for r in corpus.recordings)
    truth, _, _ = number_labels(corpus, labels)
    if any(len(set(truth[assigned != fold])) < 2 for fold in range(folds)):
        raise WavesmithError(f"{job.data}: without one of its {folds} folds, only one class is left. Add groups.")
    predictions = job.world.from_main(lambda: claim_file(job.run / "predictions.csv", _PREDICTIONS))
    probabilities = np.zeros((len(corpus), len(labels)))
    warnings = Provenance.of_all([job.init, *job.candidates.values()]).leaks(corpus, "cross-validation")
    warn(*warnings)
    warnings += group_warnings(corpus, "cross-validation", [r.speaker for r in corpus.recordings if r.speaker])
    for fold in range(folds):
        note(f"Fold {fold + 1} of {folds}")
        inside = np.flatnonzero(assigned == fold)
        outside = np.flatnonzero(assigned != fold)
        part = replace(job, corpus=corpus.select(outside), run=job.run / f"folds-{folds}/{fold + 1}")
        saved, runtime = workshop.fit(part)
        columns = np.array([labels.index(label) for label in saved.card.labels])
        found = probability_pipeline(saved.card, runtime).run(clips_of(corpus, inside.tolist()))
        probabilities[np.ix_(inside, columns)] = found

    correct = probabilities.argmax(1) == truth
    accuracies = [float(correct[assigned == fold].mean()) for fold in range(folds)]
    rows = _rows(corpus, labels, probabilities, truth, assigned)
    # A probability of 0 means that the fold's model never met the class, which says nothing of the label.
    mistakes = [row for row, right in zip(rows, correct, strict=True) if not right and row["label_probability"]]
    result = {
        **classification_metrics(probabilities, truth, labels, group_ids(corpus)),
        "fold_accuracies": accuracies,
        "accuracy_mean": float(np.mean(accuracies)),
        "accuracy_deviation": float(np.std(accuracies, ddof=1)),
        "suspects": sorted(mistakes, key=lambda row: row["label_probability"] - row["confidence"])[:_SUSPECTS],
        "warnings": warnings,
    }
    if job.world.is_main:
        write_csv(predictions, _COLUMNS, (row.values() for row in rows))
        write_json(job.run / "cross_validation.json", for_storage(result))
    return result


def _rows(
    corpus: Corpus, labels: list[str], probabilities: np.ndarray, truth: np.ndarray, assigned: np.ndarray
) -> list[dict[str, Any]]:
    cells = (
        (r.id, r.label, labels[row.argmax()], float(row.max()), float(row[true_class]), r.speaker, int(fold) + 1)
        for r, row, true_class, fold in zip(corpus.recordings, probabilities, truth, assigned, strict=True)
    )
    return [dict(zip(_COLUMNS, row, strict=True)) for row in cells]
