"""Grouped cross-validation."""

from dataclasses import replace
from typing import Any

import numpy as np

from wavesmith.data.labels import label_matrix, label_warnings, left_out
from wavesmith.data.splits import assign_folds, in_one_fold, unlearnt_text
from wavesmith.engine.recipe import Metrics
from wavesmith.files import write_json
from wavesmith.inference.inputs import clips_of
from wavesmith.metrics.caveats import as_stored
from wavesmith.metrics.counts import for_storage
from wavesmith.outputs import RunGuard
from wavesmith.tasks.classifier.assessment import Assessment, check_breakdown
from wavesmith.tasks.classifier.confounds import confound_warnings
from wavesmith.tasks.classifier.labelling import thresholds_of, verdict_pipeline
from wavesmith.tasks.classifier.plot_data import plot_data
from wavesmith.tasks.classifier.predictions import prediction_rows, write_predictions
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.targets import all_labels
from wavesmith.tasks.classifier.verdict import may_blame_labels
from wavesmith.tasks.common.folds import fold_models, fold_warnings
from wavesmith.tasks.common.labelled_clips import load_clips
from wavesmith.tasks.common.training_spec import Fit, Job

_SUSPECTS = 20


def cross_validate(job: Job[ClassifierSettings], folds: int, fit: Fit) -> Metrics:
    """Each fold is an ordinary run that never sees its own clips, not even to choose or calibrate its model."""
    settings = job.settings
    is_multi_label = settings.output.multi_label
    corpus = load_clips(job, "several" if is_multi_label else "classes").corpus
    check_breakdown(corpus, settings.report.by, settings.report.by_subject)
    assigned = assign_folds(corpus, folds)
    cells = np.array([recording.label for recording in corpus.recordings])
    labels = all_labels(corpus) if is_multi_label else corpus.ordered(cells.tolist())
    truth = label_matrix(corpus, labels)[0] if is_multi_label else cells[:, None] == np.array(labels)
    unlearnt = in_one_fold(truth, labels, assigned, job.data, fewest=1 if is_multi_label else 2)
    probabilities = np.zeros((len(corpus), len(labels)))
    thresholds = np.ones_like(probabilities)
    refused = np.zeros(len(corpus), bool)
    warnings = fold_warnings(job, corpus)
    warnings += [*([] if is_multi_label else label_warnings(corpus)), *confound_warnings(corpus)]
    for inside, saved, runtime in fold_models(job, corpus, assigned, fit):
        places = np.ix_(inside, np.array([labels.index(label) for label in saved.card.labels]))
        verdicts = verdict_pipeline(saved.card, runtime).run(clips_of(corpus, inside.tolist()))
        probabilities[places], refused[inside] = zip(*verdicts, strict=True)
        if is_multi_label:
            thresholds[places] = thresholds_of(saved.card)

    everything = Assessment.of(corpus, labels, probabilities, thresholds if is_multi_label else None)
    if settings.refusal.enabled:
        everything = replace(everything, refused=refused)
    judged, rows = everything.without(unlearnt)
    correct = (judged.found == judged.truth).all(1)
    accuracies = [float(correct[assigned[rows] == fold].mean()) for fold in np.unique(assigned[rows])]
    metrics = judged.figures(settings.report.by, settings.report.by_subject)
    suspects = _suspects(prediction_rows(judged, assigned[rows]), correct) if may_blame_labels(metrics) else []
    result = {
        **metrics,
        "fold_accuracies": accuracies,
        "accuracy_mean": float(np.mean(accuracies)),
        "accuracy_deviation": float(np.std(accuracies, ddof=1)),
        "suspects": suspects,
        "warnings": warnings,
        "unlearnt": unlearnt,
        "left_out": left_out(corpus) + ([unlearnt_text(unlearnt)] if unlearnt else []),
    }
    if job.world.is_main:
        write_predictions(RunGuard(), job.run / "predictions.csv", everything, assigned)
        stored = as_stored(for_storage(result)) | {"details": plot_data(judged)}
        write_json(job.run / "cross_validation.json", stored, indent=None)
    return result


def _suspects(rows: list[dict[str, Any]], correct: np.ndarray) -> list[dict[str, Any]]:
    mistakes = [row for row, right in zip(rows, correct, strict=True) if not right]
    return sorted(mistakes, key=lambda row: row["label_probability"] - row["confidence"])[:_SUSPECTS]
