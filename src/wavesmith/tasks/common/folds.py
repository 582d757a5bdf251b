"""What the grouped cross-validation of every target shares."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from wavesmith.console import note, warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings
from wavesmith.inference.runtime import Runtime
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.tasks.common.training_spec import Fit, Job


def fold_models(
    job: Job[Any], corpus: Corpus, assigned: np.ndarray, fit: Fit
) -> Iterator[tuple[np.ndarray, SavedModel, Runtime]]:
    """Each fold's rows, and an ordinary run's model that never saw them, not even to be chosen or calibrated."""
    folds = assigned.max() + 1
    for fold in range(folds):
        note(f"Fold {fold + 1} of {folds}")
        others = corpus.select(np.flatnonzero(assigned != fold))
        saved, runtime = fit(replace(job, corpus=others, run=job.run / f"folds-{folds}/{fold + 1}"))
        yield np.flatnonzero(assigned == fold), saved, runtime


def fold_warnings(job: Job[Any], corpus: Corpus) -> list[str]:
    """Leaks are shown at once, before the work."""
    leaks = Provenance.of_all([job.init, *job.candidates.values()]).leaks(corpus, "cross-validation")
    warn(*leaks)
    groups = [recording.speaker for recording in corpus.recordings if recording.speaker]
    return [*leaks, *group_warnings(corpus, "cross-validation", groups), *corpus.lost_sound]
