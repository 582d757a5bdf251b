"""Trying models that need gradient steps. Each is an ordinary run, judged on the one fold that it leaves out."""

import re
from dataclasses import replace
from typing import cast

import numpy as np

from wavesmith.apps.selection.candidates import FrozenCandidate, TrainedCandidate
from wavesmith.apps.selection.clock import Clock
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import note
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import Budget
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.classifier.network import MemberNetwork
from wavesmith.tasks.classifier.probing import ProbeData
from wavesmith.tasks.classifier.settings import ClassifierSettings, SelectionSettings
from wavesmith.tasks.common.frozen_encoder import seconds_a_second
from wavesmith.tasks.common.training_spec import Fit, Job

_PASSES = (3, 1)
"""Over the data: the first is worth wanting, and the last is the least that makes fine-tuning worth trying."""
_STEP_COST = 2.5
"""A step on the top half of an encoder, in forward passes."""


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
        classes = len(set(whole.classes))
        leaving_all = [f for f in np.unique(compared.folds) if len(set(whole.classes[whole.folds != f])) == classes]
        self.fold = max(leaving_all, key=lambda f: len(set(compared.classes[compared.folds == f])), default=None)
        """None if every fold holds all of some class."""

    def worth_tuning(self, ranked: list[FrozenCandidate], seconds: float) -> FrozenCandidate | None:
        """The best encoder that has time to learn."""
        for passes in _PASSES:
            for candidate in ranked:
                needed = passes * _STEP_COST * candidate.cost * self.whole.corpus.seconds
                if candidate.settings.tuned_layers != 0 and needed <= seconds:
                    return candidate
        return None

    def train(
        self, name: str, settings: ClassifierSettings, init: SavedModel | None, seconds: float
    ) -> TrainedCandidate:
        method = "fine-tuned" if init else "from scratch"
        job = self.job
        folder = job.run / f"candidates-{job.settings.budget.minutes:g}" / re.sub(r"\W+", "-", f"{name} {method}")
        run = RunFolder(folder)
        minutes = run.read_identity()["settings"]["budget"]["minutes"] if run.has_work else round(seconds / 60, 4)
        own = {"budget": Budget(minutes=minutes), "selection": SelectionSettings()}
        is_held = self.whole.folds == self.fold
        part = replace(
            job,
            settings=settings.model_copy(update=own),
            init=init,
            candidates={},
            corpus=self.whole.corpus.select(np.flatnonzero(~is_held)),
            held_out=self.whole.corpus.select(np.flatnonzero(is_held)),
            run=folder,
        )
        note(f"{name}, {method}")
        started = self.clock.elapsed
        saved, runtime = self.fit(part)
        self.clock.credited_seconds += max(0.0, 60 * minutes - (self.clock.elapsed - started))
        network = cast(MemberNetwork, cast(TorchRuntime, runtime).network)
        pipeline = mean_pipeline(runtime, self.window_seconds, SAMPLE_RATE)
        rows = np.flatnonzero(self.compared.folds == self.fold)
        logits = np.full((len(self.compared.classes), len(saved.card.labels)), np.nan)
        logits[rows] = pipeline.run(clips_of(self.compared.corpus, rows.tolist()))
        return TrainedCandidate(
            name=name,
            method=method,
            source=saved,
            settings=saved.card.tables(ClassifierSettings, saved.folder),
            network=network,
            cost=seconds_a_second(network, self.whole.corpus, self.window_seconds, job.world),
            crossed_logits=logits,
            pipeline=pipeline,
        )
