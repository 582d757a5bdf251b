"""Trying encoders frozen: which ones the time affords, and how deep."""

from collections.abc import Callable

import numpy as np

from wavesmith.apps.selection.blending import clip_losses
from wavesmith.apps.selection.candidates import FrozenCandidate
from wavesmith.apps.selection.clock import Clock
from wavesmith.augment.augmenter import Augmenter
from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError
from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import seed_torch, size_limited
from wavesmith.nn.encoders.transformer import TransformerSettings
from wavesmith.nn.networks import ClipNetworkSettings
from wavesmith.released.catalogue import RELEASED
from wavesmith.settings import as_table, check, fill_auto, updated
from wavesmith.tasks.classifier.network import MemberNetwork
from wavesmith.tasks.classifier.probing import ProbeData, affordable_clips, affordable_copies
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.common.transfer import take_parts

Fetch = Callable[[str], SavedModel]
"""Reads a MODEL, which may be a released one's name."""

_FIRST_SHARE = 0.5
"""Of the budget. If the first encoder needs more for all the clips, every candidate is compared on fewer."""
_LEAST_DEPTH = 0.4
"""An encoder that would have to be cut to less than this share of its layers is not tried."""


class FrozenTrials:
    def __init__(
        self, job: Job[ClassifierSettings], data: ProbeData, held_seconds: float, clock: Clock, share: float
    ) -> None:
        """The job's settings are those for a released encoder. `share` of the budget may be spent here."""
        self.job = job
        self.data = data
        self.held_seconds = held_seconds
        self.clock = clock
        self.share = share
        self.augmenter = Augmenter(job.settings.augment, data.corpus)
        self.candidates: list[FrozenCandidate] = []
        self.not_tried: dict[str, str] = {}
        """Why, by name."""
        self._seconds_a_gigaflop = 0.0

    def try_given(self, name: str, model: SavedModel) -> None:
        """An --init model is tried whole, whatever it costs."""
        self._fit(self._build(name, model, self._settings_for(model)))

    def try_listed(self, name: str, fetch: Fetch) -> None:
        known = RELEASED.get(name)
        gigaflops = (known and known.gigaflops) or 0.0
        if self.candidates and self._affordable_depth(gigaflops * self._seconds_a_gigaflop) < _LEAST_DEPTH:
            self.not_tried[name] = "too slow for the budget"
            return
        try:
            with self.clock.stopped():
                model = fetch(name)
        except WavesmithError as error:
            warn(f"{name} is left out. {error}")
            self.not_tried[name] = "could not be fetched or read"
            return
        if any(model.folder == candidate.source.folder for candidate in self.candidates):
            return
        whole = self._build(name, model, self._settings_for(model))
        if gigaflops:
            self._seconds_a_gigaflop = whole.cost / gigaflops
        if candidate := self._cut_to_fit(whole) if self.candidates else whole:
            self._fit(candidate)
        else:
            self.not_tried[name] = "too slow for the budget"

    def add_copies(self) -> None:
        """The time that is left goes to the best."""
        for candidate in self.ranked():
            audio_seconds = self.clock.left(self.share) / candidate.cost
            if copies := affordable_copies(self.data, candidate.settings.probe, audio_seconds):
                note(f"{candidate.name}: {copies} augmented {'copy' if copies == 1 else 'copies'} of each clip")
                self._fit_and_credit(candidate, copies)

    def ranked(self) -> list[FrozenCandidate]:
        counts = self.data.counts(self.job.settings.loss.balance)
        return sorted(
            self.candidates, key=lambda one: clip_losses(one.crossed_logits, self.data.classes, counts).mean()
        )

    def _affordable_depth(self, cost: float) -> float:
        """The share of an encoder's work that there is time for."""
        return self.clock.left(self.share) / (cost * (self.data.corpus.seconds + self.held_seconds) + 1e-9)

    def _cut_to_fit(self, whole: FrozenCandidate) -> FrozenCandidate | None:
        """A transformer's lower layers are an encoder by themselves, and often the better one."""
        total = whole.settings.encoder.layer_count
        candidate = whole
        while (depth := self._affordable_depth(candidate.cost)) < 1:
            layers = int(depth * candidate.settings.encoder.layer_count)
            if not isinstance(whole.settings.encoder, TransformerSettings) or layers < _LEAST_DEPTH * total:
                return None
            name = f"{whole.name}, {layers} of {total} layers"
            candidate = self._build(name, whole.source, updated(whole.settings, {"encoder.layers": layers}))
        return candidate

    def _settings_for(self, model: SavedModel) -> ClassifierSettings:
        if model.card.export or model.card.task == "basecaller":
            raise WavesmithError(f"{model.folder}: is exported, or is no audio model, so it cannot be a candidate.")
        if model.card.sample_rate != self.data.corpus.rate:
            raise WavesmithError(
                f"{model.folder}: listens at {model.card.sample_rate:,} Hz, and the preset auto compares its "
                f"candidates at {self.data.corpus.rate:,} Hz. Give it as --init without that preset."
            )
        network = as_table(model.card.tables(ClipNetworkSettings, model.folder))
        settings = check(ClassifierSettings, as_table(self.job.settings) | network, model.folder)
        if isinstance(settings.encoder, TransformerSettings):
            settings = updated(settings, {"encoder.output": "stack"})
        return fill_auto(settings, {"adapter.size": 0})

    def _build(self, name: str, model: SavedModel, settings: ClassifierSettings) -> FrozenCandidate:
        world = self.job.world
        with self.clock.stopped():
            seed_torch(settings.training.seed, world.device)
            with size_limited(model.folder):
                network = MemberNetwork(settings, self.data.classes.max() + 1)
            take_parts(network, model)
            network.to(world.device).eval()
            window_seconds = float(settings.batch.crop_seconds)
            encoder = FrozenEncoder(network, settings, self.augmenter, window_seconds, world, not self.job.stream)
        return FrozenCandidate(
            name=name,
            method="frozen",
            source=model,
            settings=settings,
            network=network,
            cost=encoder.cost,
            crossed_logits=np.empty(0),
            encoder=encoder,
        )

    def _fit(self, candidate: FrozenCandidate) -> None:
        if not self.candidates:
            audio_seconds = self.clock.left(_FIRST_SHARE) / candidate.cost
            self.data = affordable_clips(self.data, candidate.settings.probe, audio_seconds)
        self._fit_and_credit(candidate, 0)
        self.candidates.append(candidate)
        accuracy = np.mean(candidate.crossed_logits.argmax(1) == self.data.classes)
        note(f"{candidate.name}, frozen: {accuracy:.1%} of {len(self.data.classes):,} clips in cross-validation")

    def _fit_and_credit(self, candidate: FrozenCandidate, copies: int) -> None:
        before = candidate.encoder.recalled_seconds
        candidate.fit(self.data, copies)
        self.clock.credited_seconds += (candidate.encoder.recalled_seconds - before) * candidate.cost
