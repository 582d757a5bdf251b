"""Trying models that need gradient steps. Each is an ordinary run, judged on a fold that it has never met."""

from dataclasses import replace
from typing import cast

import numpy as np

from wavesmith.apps.selection.candidates import Candidate, EncodedClips
from wavesmith.apps.selection.clock import Clock
from wavesmith.apps.selection.record import fit_candidate
from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.data.splits import hold_out
from wavesmith.errors import WavesmithError
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.classifier.probing import ProbeData
from wavesmith.tasks.classifier.settings import ClassifierSettings, RefusalSettings, SelectionSettings
from wavesmith.tasks.common.frozen_encoder import seconds_a_second
from wavesmith.tasks.common.training_spec import Fit, Job

_PASSES = (3, 1)
"""Over the data: the first is worth wanting, and the last is the least that makes fine-tuning worth trying."""
_STEP_COST = 2.5
"""A step on the top half of an encoder, in forward passes."""
_STOPPING_SHARE = 0.08


class TrainedTrials:
    def __init__(
        self,
        job: Job[ClassifierSettings],
        whole: ProbeData,
        compared: ProbeData,
        window_seconds: float,
        clock: Clock,
        fit: Fit,
    ) -> None:
        """`whole` is all that may be trained on, and `compared` is the part of it on which candidates are compared."""
        self.job = job
        self.whole = whole
        self.compared = compared
        self.window_seconds = window_seconds
        self.clock = clock
        self.fit = fit
        self.fold = judging_fold(whole, compared)
        self.parts = None if self.fold is None else training_and_stopping(whole, self.fold)
        """None if the clips cannot be divided three ways with every label in training."""

    def worth_tuning(self, ranked: list[EncodedClips], seconds: float) -> EncodedClips | None:
        """The best encoder that has time to learn."""
        for passes in _PASSES:
            for features in ranked:
                needed = passes * _STEP_COST * features.encoder.cost * self.whole.corpus.seconds
                if features.settings.tuned_layers != 0 and needed <= seconds:
                    return features
        return None

    def train(self, name: str, settings: ClassifierSettings, init: SavedModel | None, seconds: float) -> Candidate:
        assert self.parts is not None
        method = "fine-tuned" if init else "from scratch"
        job = self.job
        alone = settings.model_copy(
            update={"budget": job.settings.budget, "selection": SelectionSettings(), "refusal": RefusalSettings()}
        )
        training, stopping = self.parts
        note(f"{name}, {method}")
        part = replace(job, settings=alone, init=init, corpus=training, held_out=stopping)
        saved, runtime = fit_candidate(part, f"{method} {name}", seconds, self.clock, self.fit)
        rows = np.flatnonzero(self.compared.folds == self.fold)
        logits = np.full(self.compared.rows.shape, np.nan)
        pipeline = mean_pipeline(runtime, self.window_seconds, training.rate)
        logits[rows] = pipeline.run(clips_of(self.compared.corpus, rows.tolist()))
        return Candidate(
            name=name,
            method=method,
            source=saved,
            settings=saved.card.tables(ClassifierSettings, saved.folder),
            weights=saved.weights,
            cost=seconds_a_second(cast(TorchRuntime, runtime).network, training, self.window_seconds, job.world),
            crossed_logits=logits,
        )


def judging_fold(whole: ProbeData, compared: ProbeData) -> int | None:
    """Of the folds that leave every label for training, the one with most labels, and then nearest the usual size."""
    folds, sizes = np.unique(compared.folds, return_counts=True)
    merits = {
        int(fold): (compared.rows[compared.folds == fold].any(0).sum(), -abs(size - sizes.mean()))
        for fold, size in zip(folds, sizes, strict=True)
        if whole.rows[whole.folds != fold].any(0).all()
    }
    return max(merits, key=merits.__getitem__, default=None)


def training_and_stopping(whole: ProbeData, fold: int) -> tuple[Corpus, Corpus] | None:
    """The clips outside the fold. Those that pick a run's best step and calibrate it would flatter it as its judges."""
    try:
        return hold_out(whole.corpus.select(np.flatnonzero(whole.folds != fold)), _STOPPING_SHARE, whole.kind)
    except WavesmithError:
        return None
