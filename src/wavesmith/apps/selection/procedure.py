"""A selection from start to end. The clips that give its result take no part in any choice."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from wavesmith.apps.selection.assembly import blended_model, candidate_table, members_of
from wavesmith.apps.selection.candidates import Candidate
from wavesmith.apps.selection.choice import choose
from wavesmith.apps.selection.clock import Clock
from wavesmith.apps.selection.frozen_trials import Fetch, FrozenTrials
from wavesmith.apps.selection.trained_trials import TrainedTrials
from wavesmith.console import note, warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings
from wavesmith.data.labels import label_matrix, number_labels, unchecked_warnings
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, write_bytes, write_json
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.caveats import as_stored
from wavesmith.metrics.counts import for_storage
from wavesmith.metrics.multi_label import fit_thresholds
from wavesmith.models.card import with_least_rate
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import DeviceMemoryError, memory_explained
from wavesmith.notices import Notice
from wavesmith.settings import as_table, check, fill_auto, flatten, merge, nest, updated
from wavesmith.tasks.classifier.assessment import Assessment
from wavesmith.tasks.classifier.labelling import thresholds_of
from wavesmith.tasks.classifier.plot_data import plot_data
from wavesmith.tasks.classifier.probing import ProbeData
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.targets import all_labels
from wavesmith.tasks.classifier.training import TRAINING, load_data, sizes
from wavesmith.tasks.common.sizing import with_budget
from wavesmith.tasks.common.training_spec import Fit, Job

_RESULT = "selection.json"
_MANY_CLIPS_A_CLASS = 200
# The budget's shares for frozen encoders. Steps can only beat those when there are many clips to learn from.
_FROZEN_WITH_FEW_CLIPS = 0.8
_FROZEN_WITH_MANY_CLIPS = 0.35
_BEFORE_THE_RESULT = 0.95
_TUNING_SHARE = 0.55
"""Of the time that the frozen encoders leave."""
_LEAST_SCRATCH_SHARE = 0.05
_SHARED_WITH_ENCODERS = (
    "data.",
    "input.",
    "background.",
    "probe.",
    "output.multi_label",
    "training.",
    "checkpoints.",
    "tracking.",
    "report.",
    "loss.balance",
    "batch.crop_seconds",
    "batch.max_seconds",
    "augment.noise_folder",
    "augment.impulse_folder",
)


class ClassifierSelection:
    def __init__(self, job: Job[ClassifierSettings], derived: dict[str, SavedModel]) -> None:
        """`derived` are further candidates that were cut from the --init models."""
        self.derived = derived
        if job.world.size > 1:
            raise WavesmithError("The preset auto runs in one process. Leave out --processes.")
        # Held-out clips that came from the training data go back into it after the result.
        job, training, held_out, notes, self.may_refit = load_data(job)
        self.job = replace(job, settings=with_budget(job.settings, training.seconds / 3600))
        self.for_encoders = _for_encoders(self.job.settings, training, job.world)
        self.window_seconds = float(self.for_encoders.batch.crop_seconds)
        self.training = training
        self.held_out = held_out
        if job.settings.output.multi_label:
            self.labels = all_labels(training)
            truth, _, unknown = label_matrix(held_out, self.labels)
            truth = np.flatnonzero(truth.any(0))
        else:
            self.labels = training.ordered(recording.label for recording in training.recordings)
            truth, _, unknown = number_labels(held_out, self.labels)
        self.held = ProbeData.in_one_fold(held_out, self.labels, job.settings)
        self.left_out = notes.left_out
        self.warnings = notes.warnings + unknown + unchecked_warnings(self.labels, truth)
        self.folder = RunFolder(job.run)

    def run(self, fetch: Fetch, fit: Fit, open_model: Callable[[SavedModel], Runtime]) -> Metrics:
        settings = self.job.settings
        minutes = settings.budget.minutes or 0.0
        finished = read_json(self.job.run / _RESULT) if (self.job.run / _RESULT).is_file() else {}
        if finished.get("minutes") == minutes and self.folder.model.exists():
            note(f"{self.job.run} is finished. A larger budget chooses again.")
            return dict(finished["metrics"])
        clock = Clock(60 * minutes)
        frozen = self._try_frozen(ProbeData.of(self.training, self.labels, settings), clock, fetch)
        compared = frozen.data
        trials = TrainedTrials(self.job, frozen.whole, compared, self.window_seconds, clock, fit)
        candidates = [*frozen.candidates, *self._try_trained(trials, frozen, clock)]
        if not candidates:
            reasons = "".join(f"\n  {name}: {reason}" for name, reason in frozen.not_tried.items())
            raise WavesmithError(f"{self.job.data}: no candidate could be tried. Name one with --init.{reasons}")
        chosen = choose([one.entry for one in candidates], compared.answers, settings.selection.most_members)
        members = {candidates[place]: weight for place, weight in chosen.items()}
        thresholds = self._thresholds(members, compared)
        provenance = Provenance.of_all(member.source for member in members).adding("training", self.training)
        measured = self._model(members, provenance, thresholds)
        metrics = as_stored(self._judge(measured, open_model(measured), provenance))
        details = metrics.pop("details")
        metrics["candidates"] = candidate_table(candidates, members, compared.answers)
        metrics["not_tried"] = frozen.not_tried
        metrics["refitted"] = self.may_refit and any(member.features for member in members)
        if metrics["refitted"]:
            members = {self._refitted(member, compared): weight for member, weight in members.items()}
        provenance = provenance.adding("training" if metrics["refitted"] else "validation", self.held_out)
        model = self._model(members, provenance, thresholds)
        replace(model, card=model.card.model_copy(update={"figures": metrics})).write()
        self._record(metrics, details, model, clock)
        return metrics

    def _try_frozen(self, whole: ProbeData, clock: Clock, fetch: Fetch) -> FrozenTrials:
        selection = self.job.settings.selection
        has_many = len(self.training) >= _MANY_CLIPS_A_CLASS * len(self.labels)
        share = _FROZEN_WITH_MANY_CLIPS if has_many else _FROZEN_WITH_FEW_CLIPS
        if not (selection.from_scratch or selection.fine_tune):
            share = _BEFORE_THE_RESULT
        held_seconds = self.held_out.seconds * (2 if self.may_refit else 1)
        trials = FrozenTrials(replace(self.job, settings=self.for_encoders), whole, held_seconds, clock, share)
        for name, model in {**self.job.candidates, **self.derived}.items():
            if leaks := Provenance.of(model).leaks(self.training, "compared", uses=("training",)):
                self.warnings.append(f"{name} has an unfair start among the candidates: {leaks[0]}")
            for member_name, member in members_of(name, model).items():
                with _if_it_fits(member_name, trials.not_tried):
                    trials.try_given(member_name, member)
        for name in selection.encoders:
            with _if_it_fits(name, trials.not_tried):
                trials.try_listed(name, fetch)
        trials.add_copies()
        return trials

    def _try_trained(self, trials: TrainedTrials, frozen: FrozenTrials, clock: Clock) -> list[Candidate]:
        settings = self.job.settings
        selection = settings.selection
        if trials.parts is None:
            frozen.not_tried["fast"] = "too few groups to train it, stop it and judge it on different clips"
            return []
        candidates: list[Candidate] = []
        seconds = clock.left(_BEFORE_THE_RESULT) * (_TUNING_SHARE if selection.from_scratch else 1)
        if selection.fine_tune and (start := trials.worth_tuning(frozen.ranked(), seconds)):
            with_its_features = updated(start.settings, {"probe.copies": len(start.copies) - 1})
            with _if_it_fits(f"{start.name}, fine-tuned", frozen.not_tried):
                candidates.append(trials.train(start.name, with_its_features, start.source, seconds))
        if selection.from_scratch:
            seconds = max(clock.left(_BEFORE_THE_RESULT), _LEAST_SCRATCH_SHARE * clock.budget_seconds)
            with _if_it_fits("fast", frozen.not_tried):
                candidates.append(trials.train("fast", settings, None, seconds))
        return candidates

    def _thresholds(self, members: dict[Candidate, float], data: ProbeData) -> dict[str, float]:
        """For several labels a clip, from the cross-validated logits."""
        if data.kind == "classes":
            return {}
        logits = np.sum([weight * member.crossed_logits for member, weight in members.items()], axis=0)
        is_judged = ~np.isnan(logits[:, 0])
        thresholds = fit_thresholds(data.answers.expected(logits[is_judged]), data.rows[is_judged])
        return dict(zip(self.labels, thresholds.tolist(), strict=True))

    def _model(
        self, members: dict[Candidate, float], provenance: Provenance, thresholds: dict[str, float]
    ) -> SavedModel:
        preprocessing = {"sample_rate": self.training.rate, "window_seconds": self.window_seconds}
        preprocessing = with_least_rate(preprocessing, self.training.least_rate)
        return blended_model(self.folder.model, members, self.labels, preprocessing, provenance, thresholds)

    def _judge(self, model: SavedModel, runtime: Runtime, provenance: Provenance) -> Metrics:
        held_out = self.held_out
        self.warnings += provenance.leaks(held_out, "held-out")
        self.warnings += group_warnings(held_out, "held-out", provenance.speakers["training"])
        warn(*self.warnings)
        logits = np.array(mean_pipeline(runtime, self.window_seconds, held_out.rate).run(clips_of(held_out)), float)
        judged = Assessment.of(held_out, self.labels, self.held.answers.expected(logits), thresholds_of(model.card))
        metrics = judged.figures(self.job.settings.report.by, self.job.settings.report.by_subject)
        known = np.flatnonzero(self.held.rows.any(1) | (self.held.kind == "several"))
        return {
            "loss": float(self.held.select(known).answers.losses(logits[known]).mean()),
            **for_storage(metrics),
            "warnings": [*self.training.lost_sound, *self.warnings],
            "left_out": self.left_out,
            "details": plot_data(judged),
        }

    def _refitted(self, member: Candidate, data: ProbeData) -> Candidate:
        """A frozen encoder's head is fitted again with the held-out clips, which get a fold of their own."""
        if member.features is None:
            return member
        rows = np.concatenate([data.rows, self.held.rows])
        folds = np.concatenate([data.folds, self.held.folds + data.folds.max() + 1])
        return member.features.with_clips(self.held).candidate(member.method, data._replace(rows=rows, folds=folds))

    def _record(self, metrics: Metrics, details: Metrics, model: SavedModel, clock: Clock) -> None:
        """As a run of one validation. The result goes last, since it marks the work as finished."""
        folder = self.folder
        parameters = sum(array.size for array in model.weights.values() if array.dtype == np.float32)
        write_json(folder.identity, folder.read_identity() | {"parameters": parameters})
        write_json(folder.details, details, indent=None)
        place = {"kind": "validation", "step": 0, "seconds": clock.elapsed, "signal_seconds": 0.0, "epoch": 0.0}
        record = place | metrics | {"best": True, "last": True, "validation_seconds": 0.0}
        write_bytes(folder.metrics, json.dumps(record).encode() + b"\n")
        write_json(self.job.run / _RESULT, {"minutes": self.job.settings.budget.minutes, "metrics": metrics})


@contextmanager
def _if_it_fits(name: str, not_tried: dict[str, str]) -> Iterator[None]:
    try:
        with memory_explained(""):
            yield
    except DeviceMemoryError:
        warn(Notice("left_out", f"{name} is left out, because the device has too little memory for it."))
        not_tried[name] = "too large for the device's memory"


def _for_encoders(settings: ClassifierSettings, training: Corpus, world: World) -> ClassifierSettings:
    """The preset released, with what the user said of the data and the run."""
    own = {key: value for key, value in flatten(as_table(settings)).items() if key.startswith(_SHARED_WITH_ENCODERS)}
    released = check(ClassifierSettings, merge(TRAINING.preset("released"), nest(own)), "released")
    return fill_auto(released, sizes(released, training, world))
