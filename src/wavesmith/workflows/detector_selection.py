"""`train detector --preset auto`: a short run of each candidate, and the rest of the budget for the best."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from wavesmith.console import note, warn
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import Budget
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, write_bytes, write_json
from wavesmith.models.store import read_model
from wavesmith.notices import Notice
from wavesmith.settings import as_table, flatten
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.detector.scoring import FEWEST_EVENTS
from wavesmith.tasks.detector.settings import DetectorSettings, SelectionSettings
from wavesmith.tasks.detector.training import load_data, recipe_for
from wavesmith.workflows import runs
from wavesmith.workflows.released import locate
from wavesmith.workflows.request import Basis, TrainRequest, resolve

_CHOICE = "selection.json"
_FAST = "fast"
_TRIALS_SHARE = 0.45
_SHARED = ("data.", "scoring.", "background.", "training.", "validation.", "checkpoints.", "tracking.", "report.")


def select_detector(job: Job[DetectorSettings], basis: Basis, request: TrainRequest) -> Metrics:
    if job.world.size > 1:
        raise WavesmithError("The preset auto runs in one process. Leave out --processes.")
    with runs.claimed(job, request.restart) as resumed:
        recipe = recipe_for(*load_data(resumed))
        job = replace(resumed, settings=recipe.settings)
        data = recipe.setup().data
        runs.record(job, basis, data, recipe.monitor)
        selection = _Selection(job, basis, request)
        with runs.reported(job, data, "Choosing a model"):
            if not (job.run / _CHOICE).is_file():
                can_compare = recipe.is_held_out and len(recipe.validation.all_events) >= FEWEST_EVENTS
                write_json(job.run / _CHOICE, selection.compare() if can_compare else selection.assume())
            choice = read_json(job.run / _CHOICE)
            metrics = selection.train(choice["chosen"], choice["share"])
            selection.adopt(choice["chosen"])
    return metrics | {name: choice[name] for name in ("chosen", "trials", "not_tried")}


class _Selection:
    def __init__(self, job: Job[DetectorSettings], basis: Basis, request: TrainRequest) -> None:
        self.job = job
        self.basis = basis
        self.request = request

    def compare(self) -> dict[str, Any]:
        """Returns the choice, with the share of the budget that it may use in all."""
        models: dict[str, Path] = {}
        not_tried = {}
        for name in dict.fromkeys([*self.request.inits, *self.job.settings.selection.encoders]):
            try:
                models[name] = self._located(name)
            except WavesmithError as error:
                not_tried[name] = _left_out(name, error)
        share = _TRIALS_SHARE / (1 + len(models))
        trials = {_FAST: _merit(self.train(_FAST, share))}
        for name in models:
            try:
                trials[name] = _merit(self.train(name, share))
            except WavesmithError as error:  # It may not hear these sounds, for one.
                not_tried[name] = _left_out(name, error)
        chosen = max(trials, key=trials.__getitem__)
        note(f"Chose {chosen}. The trials scored: {', '.join(f'{name} {own:.3f}' for name, own in trials.items())}")
        return {"chosen": chosen, "share": 1 - share * (len(trials) - 1), "trials": trials, "not_tried": not_tried}

    def assume(self) -> dict[str, Any]:
        chosen = next(iter(self.request.inits), _FAST)
        note(f"Too few events can be held out to compare models, so {chosen} takes the whole budget.")
        return {"chosen": chosen, "share": 1, "trials": {}, "not_tried": {}}

    def train(self, name: str, share: float) -> Metrics:
        """Starts or extends the candidate's own run."""
        note(f"Candidate {name}")
        job = self.job
        ((unit, whole),) = as_table(job.settings.budget).items()
        budget = Budget(**{unit: round(whole * share, 4) if unit == "minutes" else math.ceil(whole * share)})
        folder = self._folder(name)
        if name == _FAST:
            settings = job.settings.model_copy(update={"budget": budget, "selection": SelectionSettings()})
            return runs.train_job(replace(job, settings=settings, candidates={}, run=folder.path), self.basis)
        shared = {key: value for key, value in flatten(as_table(job.settings)).items() if key.startswith(_SHARED)}
        model = self._located(name)
        overrides = (shared, {"budget": as_table(budget)})
        request = replace(self.request, preset=None, configs=(), overrides=overrides, inits={name: model})
        own = resolve(request, Basis(**folder.read_identity()["basis"]) if folder.has_work else None)
        trial: Job[Any] = replace(job, init=read_model(model), candidates={}, run=folder.path)
        return runs.train_job(replace(trial, settings=own.settings), own.basis)

    def adopt(self, name: str) -> None:
        """The candidate's model and records become the run's own."""
        source = self._folder(name)
        folder = RunFolder(self.job.run)
        facts = {key: source.read_identity()[key] for key in ("parameters", "summary")}
        write_json(folder.identity, folder.read_identity() | facts)
        write_bytes(folder.metrics, source.metrics.read_bytes())
        write_bytes(folder.details, source.details.read_bytes())
        replace(read_model(source.path), folder=folder.model).write()

    def _located(self, name: str) -> Path:
        return self.request.inits.get(name) or locate(name)

    def _folder(self, name: str) -> RunFolder:
        return RunFolder(self.job.run / "candidates" / re.sub(r"\W+", "-", name).strip("-"))


def _merit(metrics: Metrics) -> float:
    """The geometric mean of precision and recall. Unlike F1, it ranks models alike however few events are marked."""
    paired = metrics["recall"] * metrics["events"]
    others = sum(metrics[f"{kind}_hits"] for kind in ("mistimed", "mislabelled", "unjudged"))
    return float(paired / math.sqrt(max(metrics["events"] * (paired + others + metrics["hits_on_nothing"]), 1)))


def _left_out(name: str, error: WavesmithError) -> str:
    warn(Notice("left_out", f"{name} is left out. {error}"))
    return str(error)
