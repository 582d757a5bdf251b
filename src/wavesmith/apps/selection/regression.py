"""The regressor's preset auto. Each candidate is an ordinary run, and the one that is chosen is trained again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wavesmith.apps.selection.choice import Entry, choose
from wavesmith.apps.selection.clock import Clock
from wavesmith.apps.selection.fetching import TOO_SLOW, Fetch, fetched, gigaflops_of, if_it_fits, no_candidate
from wavesmith.apps.selection.record import fit_candidate, record_result
from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import left_out
from wavesmith.data.numbers import numbers_of
from wavesmith.data.splits import divide, group_ids, hold_out
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RunFolder
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.metrics.answers import Answers
from wavesmith.models.store import SavedModel
from wavesmith.settings import as_table, check, flatten, merge, nest
from wavesmith.tasks.common.built_in import is_spectrum, spectrum_model
from wavesmith.tasks.common.frozen_encoder import encoder_settings
from wavesmith.tasks.common.labelled_clips import load_clips
from wavesmith.tasks.common.selection_settings import CandidateSettings
from wavesmith.tasks.common.sizing import with_budget
from wavesmith.tasks.common.training_spec import Fit, Job
from wavesmith.tasks.regressor.target import RegressorSettings
from wavesmith.tasks.regressor.training import TRAINING

_JUDGING_SHARE = 0.3
_STOPPING_SHARE = 0.15
_FEWEST_CLIPS = 8
_FROZEN_SHARE = 0.4
"""Of the budget. Half of the rest goes to `fast`, and the other half to the run that follows the choice."""
_LEAST_SHARE = 0.1
_SHARED_WITH_ENCODERS = (
    "data.",
    "input.",
    "training.",
    "checkpoints.",
    "tracking.",
    "report.",
    "budget.",
    "output.level",
    "output.spectrum_model",
    "batch.crop_seconds",
    "batch.max_seconds",
)


class _Trial(NamedTuple):
    name: str
    job: Job[RegressorSettings]
    predicted: np.ndarray
    megabytes: float


class RegressorSelection:
    def __init__(self, job: Job[RegressorSettings]) -> None:
        clips = load_clips(job, "numbers")
        self.training, self.held_out = clips.divided()
        if len(self.training) < _FEWEST_CLIPS:
            raise WavesmithError(f"{job.data}: has too few clips to compare models on. Leave out --preset auto.")
        self.left_out = [] if job.corpus else left_out(clips.corpus)
        self.job = replace(clips.job, settings=with_budget(clips.job.settings, self.training.seconds / 3600))
        rest, self.judges = _divided(self.training, _JUDGING_SHARE)
        self.fitting, self.stopping = _divided(rest, _STOPPING_SHARE)
        self.clock = Clock(60 * (self.job.settings.budget.minutes or 0.0))
        self.trials: list[_Trial] = []
        self.not_tried: dict[str, str] = {}

    def run(self, fetch: Fetch, fit: Fit) -> Metrics:
        self.clock = Clock(self.clock.budget_seconds)
        self._try_frozen(fetch, fit)
        if self.job.settings.selection.from_scratch:
            self._try("fast", self._part(self.job.settings, None), self._seconds_left(1) / 2, fit)
        if not self.trials:
            raise no_candidate(self.job.data, self.not_tried)
        truth = numbers_of(self.judges).values
        chosen = self._best(truth)
        note(f"{chosen.name} is chosen, and is trained on all the training clips.")
        final = replace(chosen.job, corpus=self.training, held_out=self.held_out)
        seconds = self.clock.budget_seconds if final.init else self._seconds_left(1)
        model, _ = fit_candidate(final, f"chosen {chosen.name}", seconds, self.clock, fit)
        rows = [
            {
                "name": trial.name,
                "method": "frozen" if trial.job.init else "from scratch",
                "mae": float(np.abs(trial.predicted - truth).mean()),
                "clips": len(truth),
                "megabytes": trial.megabytes,
                "weight": float(trial is chosen),
            }
            for trial in self.trials
        ]
        facts = {"candidates": rows, "not_tried": self.not_tried, "left_out": self.left_out}
        metrics = model.card.figures | {"thresholds": model.card.thresholds} | facts
        record_result(self.job, metrics, read_json(RunFolder(model.folder.parent).details), model, self.clock.elapsed)
        return metrics

    def _try_frozen(self, fetch: Fetch, fit: Fit) -> None:
        for name, model in self.job.candidates.items():
            self._try(name, self._frozen(model), self._seconds_left(_FROZEN_SHARE), fit)
        seconds_a_gigaflop = 0.0
        for name in self.job.settings.selection.encoders:
            if name in self.job.candidates:
                continue
            if gigaflops_of(name) * seconds_a_gigaflop > max(self.clock.left(_FROZEN_SHARE), 0):
                self.not_tried[name] = TOO_SLOW
            elif listed := fetched(name, fetch, self.training, self.clock, self.not_tried, self.job.most_megabytes):
                before = self.clock.left()
                self._try(name, self._frozen(listed), self._seconds_left(_FROZEN_SHARE), fit)
                if gigaflops_of(name):
                    seconds_a_gigaflop = (before - self.clock.left()) / gigaflops_of(name)

    def _frozen(self, model: SavedModel) -> Job[RegressorSettings]:
        """The preset released, with what the user said of the data and the run."""
        model = spectrum_model(self.training.rate) if is_spectrum(model.card) else model
        own = flatten(as_table(self.job.settings))
        shared = nest({key: value for key, value in own.items() if key.startswith(_SHARED_WITH_ENCODERS)})
        table = as_table(encoder_settings(model)) | TRAINING.preset("released") | {"transfer": {"freeze": ["encoder"]}}
        return self._part(check(RegressorSettings, merge(table, shared), model.folder), model)

    def _part(self, settings: RegressorSettings, init: SavedModel | None) -> Job[RegressorSettings]:
        alone = settings.model_copy(update={"selection": CandidateSettings()})
        return replace(self.job, settings=alone, init=init, corpus=self.fitting, held_out=self.stopping)

    def _try(self, name: str, part: Job[RegressorSettings], seconds: float, fit: Fit) -> None:
        note(f"Trying {name}")
        with if_it_fits(name, self.not_tried):
            model, runtime = fit_candidate(part, name, seconds, self.clock, fit)
            pipeline = mean_pipeline(runtime, model.card.preprocessing["window_seconds"], self.judges.rate)
            predicted = np.array(pipeline.run(clips_of(self.judges)), float)[:, 0]
            self.trials.append(_Trial(name, part, predicted, sum(a.nbytes for a in model.weights.values()) / 1e6))

    def _best(self, truth: np.ndarray) -> _Trial:
        values = numbers_of(self.training).values
        standard = [
            ((one - values.mean()) / values.std())[:, None] for one in (truth, *(t.predicted for t in self.trials))
        ]
        entries = [Entry(outputs, trial.megabytes) for outputs, trial in zip(standard[1:], self.trials, strict=True)]
        (place,) = choose(entries, Answers("values", standard[0], np.ones(len(truth))))
        return self.trials[place]

    def _seconds_left(self, share: float) -> float:
        return max(self.clock.left(share), _LEAST_SHARE * self.clock.budget_seconds)


def _divided(corpus: Corpus, share: float) -> tuple[Corpus, Corpus]:
    """By whole groups, or by clips if there is only one group. No reported figure rests on this split."""
    if group_ids(corpus).any():
        return hold_out(corpus, share, "numbers")
    return divide(corpus, np.arange(len(corpus)) % round(1 / share) == 1)
