"""The network with the loss that trains it: AAM-softmax or the GE2E loss."""

import torch
from torch import Tensor, nn

from wavesmith.augment.effects import change_speed
from wavesmith.augment.pipeline import augment_spectrum
from wavesmith.nn.losses.aam_softmax import AamSoftmax
from wavesmith.nn.losses.ge2e import Ge2eLoss
from wavesmith.tasks.common.clip_recipe import ClipObjective
from wavesmith.tasks.speaker.network import SpeakerNetwork
from wavesmith.tasks.speaker.settings import Ge2eLossSettings, SpeakerSettings

_LDA_CROPS_A_CLASS = 4


class SpeakerObjective(ClipObjective):
    model: SpeakerNetwork
    cohort: Tensor

    def __init__(self, settings: SpeakerSettings, speakers: int) -> None:
        super().__init__(SpeakerNetwork(settings), settings.augment, settings.loss.dropout)
        self.settings = settings
        self.speakers = speakers
        size = self.model.size
        width = settings.loss.projection
        self.projection = nn.Sequential(nn.Linear(size, width), nn.BatchNorm1d(width)) if width else nn.Identity()
        self.head: AamSoftmax | Ge2eLoss
        if isinstance(settings.loss, Ge2eLossSettings):
            self.head = Ge2eLoss(contrast=settings.loss.variant == "contrast")
        else:
            self.head = AamSoftmax(width or size, speakers * len(settings.batch.speeds), settings.loss.scale)
        crops_a_speaker = len(settings.batch.speeds) * (_LDA_CROPS_A_CLASS if settings.backend.method == "lda" else 1)
        # A buffer, so that a checkpoint holds everything that goes into the published model.
        cohort_size = min(speakers, max(2, int(settings.backend.crops) // crops_a_speaker))
        self.register_buffer("cohort", torch.zeros(cohort_size, self.model.backend.size))

    def output_layers(self) -> list[nn.Module]:
        return [*super().output_layers(), self.head]

    def forward(self, progress: float, crops: Tensor, speakers: Tensor, **sounds: Tensor) -> dict[str, Tensor]:
        """`speakers` is (rows, crops of the row's speaker).

        `crops` is (rows, crops, samples), or (rows, crops, frames, bands) where the data holds only features.
        """
        loss = self.settings.loss
        if crops.ndim == 4:
            features, frames = augment_spectrum(self.model.features, crops.flatten(0, 1), None, self.augment)
            embeddings = self.embed_features(features, frames)
            classes = speakers.flatten()
        else:
            waveforms, classes = self.speed_perturbed(crops, speakers, self.settings.batch.seconds)
            embeddings = self.embed_augmented(waveforms, None, sounds)
        embeddings = self.projection(embeddings)
        if isinstance(loss, Ge2eLossSettings):
            return self.head(embeddings.unflatten(0, (-1, *speakers.shape)))
        margin = loss.margin * min(1.0, progress / loss.margin_warmup) if loss.margin_warmup else loss.margin
        return self.head(embeddings, classes.repeat(len(embeddings) // len(classes)), margin)

    def speed_perturbed(self, crops: Tensor, speakers: Tensor, seconds: float) -> tuple[Tensor, Tensor]:
        """Give each speed an equal part of the rows, and classes of its own. Returns the waveforms and those."""
        speeds = self.settings.batch.speeds
        length = round(seconds * self.settings.features.rate)
        with torch.autocast(crops.device.type, enabled=False):
            parts = zip(crops.float().tensor_split(len(speeds)), speeds, strict=True)
            waveforms = torch.cat([change_speed(part.flatten(0, 1), speed, length) for part, speed in parts])
        classes = [part + index * self.speakers for index, part in enumerate(speakers.tensor_split(len(speeds)))]
        return waveforms, torch.cat(classes).flatten()
