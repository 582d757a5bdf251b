"""The recipe for a released encoder: a head fitted to its frozen features, then steps on its top layers."""

import math

from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.engine.recipe import FirstFit
from wavesmith.errors import WavesmithError
from wavesmith.inference.torch_runtime import fill, weights_under
from wavesmith.models.store import SavedModel
from wavesmith.tasks.classifier.probing import (
    ProbeData,
    affordable_clips,
    affordable_copies,
    fit_head,
    set_head,
)
from wavesmith.tasks.classifier.recipe import ClassifierRecipe, DataNotes
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.common.transfer import keep_statistics

_CLIPS_SHARE = 0.7
"""Of the budget, for the features of the clips as they are."""
_COPIES_SHARE = 0.3
"""Of the budget, for those and their copies, when steps are to follow."""


class ProbeRecipe(ClassifierRecipe):
    def __init__(self, job: Job[ClassifierSettings], training: Corpus, validation: Corpus, notes: DataNotes) -> None:
        if job.init is None:
            raise WavesmithError('output.head = "probe" is fitted to a trained encoder. Name a model with --init.')
        super().__init__(job, training, validation, notes)
        self.takes_steps = job.settings.tuned_layers != 0
        self.keeps_features = not job.stream
        keep_statistics(self.objective.model)  # the head is fitted to features of eval mode
        if not self._has_its_head(job.init):
            self.first_fit = FirstFit(self._fit_head, makes_start=True, is_final=not self.takes_steps)

    def start_head(self, init: SavedModel) -> None:
        if self._has_its_head(init):
            fill(self.objective.model.head, weights_under("head.", init.weights), init.folder)

    def _has_its_head(self, init: SavedModel) -> bool:
        """A classifier of these very labels goes on from where it is."""
        mean = init.weights.get("head.mean")
        return init.card.labels == self.labels and mean is not None and len(mean) == self.objective.model.size

    def _fit_head(self) -> None:
        settings = self.settings
        network = self.objective.model
        encoder = FrozenEncoder(network, settings, self.augmenter, self.window_seconds, self.world, self.keeps_features)
        minutes = settings.budget.minutes
        audio_seconds = 60 * minutes / encoder.cost if minutes else math.inf
        data = affordable_clips(ProbeData.of(self.training, self.labels), settings.probe, _CLIPS_SHARE * audio_seconds)
        clips = data.corpus
        share = _COPIES_SHARE if self.takes_steps else _CLIPS_SHARE
        copies = affordable_copies(data, settings.probe, share * audio_seconds - clips.seconds)
        note(f"Fitting a head to {len(clips):,} of {len(self.training):,} clips, and {copies} augmented copies")
        vectors = [encoder.vectors(clips, copy) for copy in range(copies + 1)]
        probe = self.world.from_main(lambda: fit_head(network, settings, data, vectors))
        set_head(network, probe)
        if len(probe.block_weights) > 1:
            by_layer = probe.block_weights.reshape(2, -1).sum(0)
            note(f"The mix of layers, from the first: {', '.join(f'{share:.0%}' for share in by_layer)}")
