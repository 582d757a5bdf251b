"""Trying encoders frozen: which ones the time affords, how deep, and with which heads."""

import numpy as np

from wavesmith.apps.selection.assembly import score_of
from wavesmith.apps.selection.candidates import FROZEN, KERNEL, PLAIN, Candidate, EncodedClips
from wavesmith.apps.selection.clock import Clock
from wavesmith.apps.selection.conditions import folds_by_sound
from wavesmith.apps.selection.fetching import TOO_SLOW, Fetch, fetched, gigaflops_of
from wavesmith.augment.augmenter import Augmenter
from wavesmith.console import note
from wavesmith.data.splits import group_ids
from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import seed_torch
from wavesmith.nn.encoders.transformer import TransformerSettings
from wavesmith.nn.networks import ClipNetworkSettings
from wavesmith.released.catalogue import SPECTRUM
from wavesmith.settings import as_table, check, updated
from wavesmith.tasks.classifier.probing import ProbeData, affordable_clips, affordable_copies
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.built_in import is_spectrum, spectrum_model
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder, encoder_settings, network_of
from wavesmith.tasks.common.training_spec import Job

_FIRST_SHARE = 0.5
"""Of the budget, or all that the frozen encoders get if that is more. If the first encoder needs more for all the
clips, every candidate is compared on fewer."""
_FOLDS_SHARE = 0.15
"""Of the budget, for the spectra that give folds to clips without groups."""
_LEAST_DEPTH = 0.4
"""An encoder that would have to be cut to less than this share of its layers is not tried."""
_MOST_ANCHORS = 2500
"""A kernel head stores the features of every clip."""


class FrozenTrials:
    def __init__(
        self, job: Job[ClassifierSettings], whole: ProbeData, held_seconds: float, clock: Clock, share: float
    ) -> None:
        """The job's settings are those for a released encoder. `share` of the budget may be spent here."""
        self.job = job
        self.held_seconds = held_seconds
        self.clock = clock
        self.share = share
        self.augmenter = Augmenter(job.settings.augment, whole.corpus)
        self.window_seconds = float(job.settings.batch.crop_seconds)
        self.spectrum = self._build(SPECTRUM, spectrum_model(whole.corpus.rate))
        self.whole = self._with_folds_by_sound(whole)
        self.data = self.whole
        """The part of it on which candidates are compared."""
        self.not_tried: dict[str, str] = {}
        """Why, by name."""
        self._tried: dict[EncodedClips, dict[str, Candidate]] = {}
        self._seconds_a_gigaflop = 0.0

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for by_method in self._tried.values() for candidate in by_method.values()]

    def try_given(self, name: str, model: SavedModel) -> None:
        """An --init model is tried whole, whatever it costs."""
        if not is_spectrum(model.card):
            self._try(self._build(name, model))
        elif self.spectrum not in self._tried:
            self._try(self.spectrum)

    def try_listed(self, name: str, fetch: Fetch) -> None:
        gigaflops = gigaflops_of(name)
        if self._tried and self._affordable_depth(gigaflops * self._seconds_a_gigaflop) < _LEAST_DEPTH:
            self.not_tried[name] = TOO_SLOW
            return
        model = fetched(name, fetch, self.data.corpus, self.clock, self.not_tried, self.job.most_megabytes)
        if model is None:
            return
        if is_spectrum(model.card):  # It costs next to nothing.
            self.try_given(name, model)
        elif all(model.folder != tried.source.folder for tried in self._tried):
            self._try_in_time(self._build(name, model), gigaflops)

    def add_copies(self) -> None:
        """The time that is left goes to the best."""
        for features in self.ranked():
            audio_seconds = self.clock.left(self.share) / features.encoder.cost
            if copies := affordable_copies(self.data, features.settings.probe, audio_seconds):
                note(f"{features.name}: {copies} augmented {'copy' if copies == 1 else 'copies'} of each clip")
                self._encode(features, self.data, copies)
                self._tried[features][FROZEN] = features.candidate(FROZEN, self.data)

    def ranked(self) -> list[EncodedClips]:
        return sorted(self._tried, key=lambda features: self._loss(self._tried[features][FROZEN]))

    def _with_folds_by_sound(self, data: ProbeData) -> ProbeData:
        corpus = data.corpus
        units = group_ids(corpus)
        count = data.folds.max() + 1
        if data.kind != "classes" or any(recording.speaker for recording in corpus.recordings) or units.max() < count:
            return data
        if corpus.seconds * self.spectrum.encoder.cost > _FOLDS_SHARE * self.clock.budget_seconds:
            return data
        self._encode(self.spectrum, data, 0)
        folds = folds_by_sound(self.spectrum.copies[0], data.rows.argmax(1), units, count)
        if folds is None:
            return data
        note("The clips name no groups, so those that sound alike share a fold.")
        return data._replace(folds=folds)

    def _try_in_time(self, whole: EncodedClips, gigaflops: float) -> None:
        """A transformer's lower layers are an encoder by themselves, and often the better one."""
        if gigaflops:
            self._seconds_a_gigaflop = whole.encoder.cost / gigaflops
        total = whole.settings.encoder.layer_count
        cut = whole
        while self._tried and (depth := self._affordable_depth(cut.encoder.cost)) < 1:
            layers = int(depth * cut.settings.encoder.layer_count)
            if not isinstance(whole.settings.encoder, TransformerSettings) or layers < _LEAST_DEPTH * total:
                self.not_tried[whole.name] = TOO_SLOW
                return
            cut = self._build(f"{whole.name}, {layers} of {total} layers", whole.source, layers)
        self._try(cut)

    def _affordable_depth(self, cost: float) -> float:
        """The share of an encoder's work that there is time for."""
        return self.clock.left(self.share) / (cost * (self.data.corpus.seconds + self.held_seconds) + 1e-9)

    def _build(self, name: str, model: SavedModel, layers: int | None = None) -> EncodedClips:
        own = as_table(encoder_settings(model))
        table = as_table(self.job.settings) | {
            key: own[key] for key in ClipNetworkSettings.model_fields.keys() - {"input"}
        }
        settings = check(ClassifierSettings, table, model.folder)
        if isinstance(settings.encoder, TransformerSettings):
            changes = {"encoder.output": "stack", "encoder.layers": layers or settings.encoder.layers}
            settings = updated(settings, changes)
        world = self.job.world
        with self.clock.stopped():
            seed_torch(settings.training.seed, world.device)
            network = network_of(model, settings, self.augmenter.training.rate).to(world.device)
            encoder = FrozenEncoder(network, settings, self.augmenter, self.window_seconds, world, not self.job.stream)
        return EncodedClips(name, model, settings, encoder)

    def _try(self, features: EncodedClips) -> None:
        if not self._tried:
            audio_seconds = self.clock.left(max(_FIRST_SHARE, self.share)) / features.encoder.cost
            self.data = affordable_clips(self.whole, features.settings.probe, audio_seconds)
            if len(self.data.corpus) < len(self.whole.corpus):
                self.spectrum.copies.clear()
        self._encode(features, self.data, 0)
        by_method = {method: features.candidate(method, self.data) for method in self._methods(features)}
        if KERNEL in by_method and self._loss(by_method[KERNEL]) >= self._loss(by_method[FROZEN]):
            del by_method[KERNEL]
        self._tried[features] = by_method
        measure, score = score_of(min(by_method.values(), key=self._loss).crossed_logits, self.data.answers)
        said = f"{measure.replace('_', ' ')} {score:.1%} on {len(self.data.corpus):,} clips in cross-validation"
        note(f"{features.name}, frozen: {said}")

    def _methods(self, features: EncodedClips) -> list[str]:
        """The simplest first. The first transformer gets the plain regression that every other must beat."""
        methods = [FROZEN]
        has_plain = any(candidate.method == PLAIN for candidate in self.candidates)
        if isinstance(features.settings.encoder, TransformerSettings) and self.data.kind == "classes" and not has_plain:
            methods.insert(0, PLAIN)
        # A kernel is fitted to each clip's mean features, which a long clip's single windows are unlike.
        usual_seconds = np.quantile(self.data.corpus.lengths, 0.9) / self.data.corpus.rate
        if len(self.data.corpus) <= _MOST_ANCHORS and usual_seconds < 1.5 * self.window_seconds:
            methods.append(KERNEL)
        return methods

    def _loss(self, candidate: Candidate) -> float:
        return float(self.data.answers.losses(candidate.crossed_logits).mean())

    def _encode(self, features: EncodedClips, data: ProbeData, copies: int) -> None:
        before = features.encoder.recalled_seconds
        features.encode(data, copies)
        self.clock.credited_seconds += (features.encoder.recalled_seconds - before) * features.encoder.cost
