"""A selection from start to end. The clips that give its result take no part in any choice."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from wavesmith.apps.selection.assembly import blended_model, candidate_table, members_of
from wavesmith.apps.selection.blending import choose_blend, clip_losses, is_clear_gain
from wavesmith.apps.selection.candidates import Candidate, FrozenCandidate
from wavesmith.apps.selection.clock import Clock
from wavesmith.apps.selection.frozen_trials import Fetch, FrozenTrials
from wavesmith.apps.selection.trained_trials import TrainedTrials
from wavesmith.console import note, warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings
from wavesmith.data.labels import number_labels, unchecked_warnings
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, write_bytes, write_json
from wavesmith.metrics.caveats import as_stored
from wavesmith.metrics.counts import for_storage
from wavesmith.models.card import with_least_rate
from wavesmith.models.provenance import Provenance
from wavesmith.nn.devices import DeviceMemoryError, memory_explained
from wavesmith.notices import Notice
from wavesmith.settings import as_table, check, fill_auto, flatten, merge, nest, updated
from wavesmith.tasks.classifier.assessment import Assessment
from wavesmith.tasks.classifier.plot_data import plot_data
from wavesmith.tasks.classifier.probing import ProbeData, class_weights
from wavesmith.tasks.classifier.settings import ClassifierSettings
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
    "probe.",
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
    def __init__(self, job: Job[ClassifierSettings]) -> None:
        if job.world.size > 1:
            raise WavesmithError("The preset auto runs in one process. Leave out --processes.")
        # Held-out clips that came from the training data go back into it after the result.
        job, training, held_out, notes, self.may_refit = load_data(job)
        self.job = replace(job, settings=with_budget(job.settings, training.seconds / 3600))
        self.for_encoders = _for_encoders(self.job.settings, training, job.world)
        self.window_seconds = float(self.for_encoders.batch.crop_seconds)
        self.training = training
        self.held_out = held_out
        self.labels = training.ordered(recording.label for recording in training.recordings)
        self.truth, _, unknown = number_labels(held_out, self.labels)
        self.left_out = notes.left_out
        self.warnings = notes.warnings + unknown + unchecked_warnings(self.labels, self.truth)
        self.folder = RunFolder(job.run)

    def run(self, fetch: Fetch, fit: Fit) -> Metrics:
        settings = self.job.settings
        minutes = settings.budget.minutes or 0.0
        finished = read_json(self.job.run / _RESULT) if (self.job.run / _RESULT).is_file() else {}
        if finished.get("minutes") == minutes and self.folder.model.exists():
            note(f"{self.job.run} is finished. A larger budget chooses again.")
            return dict(finished["metrics"])
        clock = Clock(60 * minutes)
        whole = ProbeData.of(self.training, self.labels)
        frozen = self._try_frozen(whole, clock, fetch)
        compared = frozen.data
        trials = TrainedTrials(self.job, whole, compared, self.window_seconds, clock, fit)
        candidates = [*frozen.candidates, *self._try_trained(trials, frozen, clock)]
        if not candidates:
            reasons = "".join(f"\n  {name}: {reason}" for name, reason in frozen.not_tried.items())
            raise WavesmithError(f"{self.job.data}: no candidate could be tried. Name one with --init.{reasons}")
        members = self._choose(candidates, compared)
        provenance = Provenance.of_all(member.source for member in members).adding("training", self.training)
        metrics = as_stored(self._judge(members, provenance))
        details = metrics.pop("details")
        metrics["candidates"] = candidate_table(candidates, members, compared.classes)
        metrics["not_tried"] = frozen.not_tried
        refitted = [member for member in members if isinstance(member, FrozenCandidate) and self.may_refit]
        for member in refitted:
            member.refit(compared, ProbeData(self.held_out, self.truth, np.empty(0)))
        metrics["refitted"] = bool(refitted)
        provenance = provenance.adding("training" if refitted else "validation", self.held_out)
        preprocessing = {"sample_rate": self.training.rate, "window_seconds": self.window_seconds}
        preprocessing = with_least_rate(preprocessing, self.training.least_rate)
        blended_model(self.folder.model, members, self.labels, preprocessing, provenance, metrics).write()
        self._record(metrics, details, members, clock)
        return metrics

    def _try_frozen(self, whole: ProbeData, clock: Clock, fetch: Fetch) -> FrozenTrials:
        selection = self.job.settings.selection
        has_many = len(self.training) >= _MANY_CLIPS_A_CLASS * len(self.labels)
        share = _FROZEN_WITH_MANY_CLIPS if has_many else _FROZEN_WITH_FEW_CLIPS
        if not (selection.from_scratch or selection.fine_tune):
            share = _BEFORE_THE_RESULT
        trials = FrozenTrials(replace(self.job, settings=self.for_encoders), whole, self.held_out.seconds, clock, share)
        for name, model in self.job.candidates.items():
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
        if trials.fold is None:
            frozen.not_tried["fast"] = "each fold holds all the clips of some class"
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

    def _choose(self, candidates: list[Candidate], data: ProbeData) -> dict[Candidate, float]:
        """The frozen encoders are compared on every fold. A trained model must beat their blend on its own fold."""
        settings = self.job.settings
        counts = data.counts(settings.loss.balance)

        def best_of(among: list[Candidate]) -> dict[Candidate, float]:
            rows = np.all([candidate.is_judged for candidate in among], axis=0)
            logits = np.stack([candidate.crossed_logits[rows] for candidate in among], 1)
            blend = choose_blend(logits, data.classes[rows], counts[rows], settings.selection.most_members)
            return {among[number]: float(weight) for number, weight in zip(blend.members, blend.weights, strict=True)}

        def losses(members: dict[Candidate, float]) -> np.ndarray:
            rows = np.all([candidate.is_judged for candidate in candidates], axis=0)
            logits = np.sum([weight * member.crossed_logits[rows] for member, weight in members.items()], axis=0)
            return clip_losses(logits, data.classes[rows], counts[rows])

        frozen: list[Candidate] = [candidate for candidate in candidates if isinstance(candidate, FrozenCandidate)]
        trained = [candidate for candidate in candidates if candidate not in frozen]
        if not (frozen and trained):
            return best_of(candidates)
        established = best_of(frozen)
        challenger = best_of([*established, *trained])
        is_new = not challenger.keys() <= established.keys()
        return challenger if is_new and is_clear_gain(losses(established) - losses(challenger), 1.0) else established

    def _judge(self, members: dict[Candidate, float], provenance: Provenance) -> Metrics:
        held_out = self.held_out
        self.warnings += provenance.leaks(held_out, "held-out")
        self.warnings += group_warnings(held_out, "held-out", provenance.speakers["training"])
        warn(*self.warnings)
        logits = np.sum([weight * member.logits(held_out) for member, weight in members.items()], axis=0)
        log_probabilities = log_softmax(logits, axis=1)
        judged = Assessment.of(held_out, self.labels, np.exp(log_probabilities))
        metrics = judged.figures(self.job.settings.report.by, self.job.settings.report.by_subject)
        is_known = self.truth < len(self.labels)
        known = self.truth[is_known]
        counts = class_weights(known, self.job.settings.loss.balance)[known]
        return {
            "loss": float(clip_losses(logits[is_known], known, counts).mean()),
            **for_storage(metrics),
            "warnings": [*self.training.lost_sound, *self.warnings],
            "left_out": self.left_out,
            "details": plot_data(judged),
        }

    def _record(self, metrics: Metrics, details: Metrics, members: dict[Candidate, float], clock: Clock) -> None:
        """As a run of one validation. The result goes last, since it marks the work as finished."""
        folder = self.folder
        parameters = sum(weight.numel() for member in members for weight in member.network.parameters())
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
