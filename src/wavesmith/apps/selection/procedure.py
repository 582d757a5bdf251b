"""A selection from start to end. The clips that give its result take no part in any choice."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wavesmith.apps.selection.assembly import blended_model, candidate_table, members_of
from wavesmith.apps.selection.candidates import Candidate
from wavesmith.apps.selection.choice import choose
from wavesmith.apps.selection.clock import Clock
from wavesmith.apps.selection.fetching import Fetch, if_it_fits, no_candidate
from wavesmith.apps.selection.frozen_trials import FrozenTrials
from wavesmith.apps.selection.record import record_result
from wavesmith.apps.selection.trained_trials import TrainedTrials
from wavesmith.console import warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings
from wavesmith.data.labels import label_matrix, number_labels, unchecked_warnings
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.caveats import as_stored
from wavesmith.metrics.counts import for_storage
from wavesmith.metrics.multi_label import fit_thresholds
from wavesmith.models.card import with_least_rate
from wavesmith.models.provenance import Provenance
from wavesmith.models.size import expected_megabytes, with_extras
from wavesmith.models.store import SavedModel
from wavesmith.settings import as_table, check, fill_auto, flatten, merge, nest, updated
from wavesmith.tasks.classifier.assessment import Assessment
from wavesmith.tasks.classifier.labelling import thresholds_of
from wavesmith.tasks.classifier.plot_data import plot_data
from wavesmith.tasks.classifier.probing import ProbeData
from wavesmith.tasks.classifier.refusal import with_refusal
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.targets import all_labels
from wavesmith.tasks.classifier.training import TRAINING, load_data, sizes
from wavesmith.tasks.common.sizing import with_budget
from wavesmith.tasks.common.training_spec import Fit, Job

_MANY_CLIPS_A_CLASS = 200
# The budget's shares for frozen encoders. Steps can only beat those when there are many clips to learn from.
_FROZEN_WITH_FEW_CLIPS = 0.75
_FROZEN_WITH_MANY_CLIPS = 0.35
_BEFORE_THE_RESULT = 0.87
"""The rest is for measuring the model, and for teaching it to refuse other sounds."""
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
    def __init__(
        self, job: Job[ClassifierSettings], derived: dict[str, SavedModel], open_model: Callable[[SavedModel], Runtime]
    ) -> None:
        """`derived` are further candidates that were cut from the --init models."""
        self.derived = derived
        self.open_model = open_model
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

    def run(self, fetch: Fetch, fit: Fit) -> Metrics:
        settings = self.job.settings
        clock = Clock(60 * (settings.budget.minutes or 0.0))
        frozen = self._try_frozen(ProbeData.of(self.training, self.labels, settings), clock, fetch)
        compared = frozen.data
        trials = TrainedTrials(self.job, frozen.whole, compared, self.window_seconds, clock, fit)
        candidates = [*frozen.candidates, *self._try_trained(trials, frozen, clock)]
        if not candidates:
            raise no_candidate(self.job.data, frozen.not_tried)
        chosen = self._choose(candidates, compared)
        members = {candidates[place]: weight for place, weight in chosen.items()}
        thresholds = self._thresholds(members, compared)
        provenance = Provenance.of_all(member.source for member in members).adding("training", self.training)
        measured = self._model(members, provenance, thresholds)
        metrics = as_stored(self._judge(measured, self.open_model(measured), provenance))
        details = metrics.pop("details")
        metrics["candidates"] = candidate_table(candidates, members, compared.answers)
        metrics["not_tried"] = frozen.not_tried
        metrics["refitted"] = self.may_refit and any(member.features for member in members)
        if metrics["refitted"]:
            members = {self._refitted(member, compared): weight for member, weight in members.items()}
        provenance = provenance.adding("training" if metrics["refitted"] else "validation", self.held_out)
        model = self._model(members, provenance, thresholds)
        model = with_refusal(model, settings, self.training, self.held_out, self.job.world.device, measured)
        record_result(self.job, metrics, details, model, clock.elapsed)
        return metrics

    def _choose(self, candidates: list[Candidate], data: ProbeData) -> dict[int, float]:
        recordings = len(self.training) + len(self.held_out)
        entries = [one.entry._replace(megabytes=with_extras(one.entry.megabytes, recordings)) for one in candidates]
        smallest = min(entry.megabytes for entry in entries)
        # A teacher's limit only spares time, so it may be passed.
        most = max(self.job.most_megabytes, smallest) if self.job.is_teacher else self.job.most_megabytes
        if smallest > most:
            raise WavesmithError(
                f"--max-megabytes {most:g}: the smallest candidate needs {smallest:.2f} MB. Raise the limit."
            )
        return choose(entries, data.answers, self.job.settings.selection.most_members, most)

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
                with if_it_fits(member_name, trials.not_tried):
                    trials.try_given(member_name, member)
        for name in selection.encoders:
            with if_it_fits(name, trials.not_tried):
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
        fitting = [one for one in frozen.ranked() if expected_megabytes(one.source) <= self.job.most_megabytes]
        if selection.fine_tune and (start := trials.worth_tuning(fitting, seconds)):
            with_its_features = updated(start.settings, {"probe.copies": len(start.copies) - 1})
            with if_it_fits(f"{start.name}, fine-tuned", frozen.not_tried):
                candidates.append(trials.train(start.name, with_its_features, start.source, seconds))
        if selection.from_scratch:
            seconds = max(clock.left(_BEFORE_THE_RESULT), _LEAST_SCRATCH_SHARE * clock.budget_seconds)
            with if_it_fits("fast", frozen.not_tried):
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


def _for_encoders(settings: ClassifierSettings, training: Corpus, world: World) -> ClassifierSettings:
    """The preset released, with what the user said of the data and the run."""
    own = {key: value for key, value in flatten(as_table(settings)).items() if key.startswith(_SHARED_WITH_ENCODERS)}
    released = check(ClassifierSettings, merge(TRAINING.preset("released"), nest(own)), "released")
    return fill_auto(released, sizes(released, training, world))
