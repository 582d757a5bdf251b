"""The deployable network, and the objective that trains it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.effects import change_speed
from wavesmith.data.augment import alter_features, alter_waveforms
from wavesmith.nn.centroid_loss import CentroidLoss
from wavesmith.nn.margin import AngularMargin
from wavesmith.tasks.speaker.backend import Backend
from wavesmith.tasks.speaker.settings import Ge2eLoss, SpeakerSettings

_LDA_CROPS_A_CLASS = 4


class SpeakerNetwork(nn.Module):
    """(batch, samples) at 16 kHz to unit vectors whose cosine is the score."""

    def __init__(self, settings: SpeakerSettings) -> None:
        super().__init__()
        self.features = settings.features.build()
        self.encoder = settings.encoder.build(self.features.size)
        self.backend = Backend(settings.encoder.outputs, settings.backend)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.backend(self.encoder(*self.features(waveforms, lengths)))


class SpeakerObjective(nn.Module):
    cohort: Tensor

    def __init__(self, settings: SpeakerSettings, speakers: int) -> None:
        super().__init__()
        self.settings, self.speakers = settings, speakers
        self.model = SpeakerNetwork(settings)
        outputs, width = settings.encoder.outputs, settings.loss.projection
        self.projection = nn.Sequential(nn.Linear(outputs, width), nn.BatchNorm1d(width)) if width else nn.Identity()
        self.head: AngularMargin | CentroidLoss
        if isinstance(settings.loss, Ge2eLoss):
            self.head = CentroidLoss(contrast=settings.loss.variant == "contrast")
        else:
            self.head = AngularMargin(width or outputs, speakers * len(settings.batch.speeds), settings.loss.scale)
        crops_a_speaker = len(settings.batch.speeds) * (_LDA_CROPS_A_CLASS if settings.backend.method == "lda" else 1)
        # A buffer, so that a checkpoint holds everything that goes into the published model.
        cohort_size = min(speakers, max(2, int(settings.backend.crops) // crops_a_speaker))
        self.register_buffer("cohort", torch.zeros(cohort_size, self.model.backend.size))

    def forward(self, progress: float, crops: Tensor, speakers: Tensor, **sounds: Tensor) -> dict[str, Tensor]:
        """`speakers` is (rows, crops of the row's speaker)."""
        loss = self.settings.loss
        with torch.autocast(crops.device.type, enabled=False):
            features, classes = self.features_of(crops, speakers, self.settings.batch.seconds, sounds)
            features = alter_features(features, self.settings.augment)
        embeddings = self.projection(F.dropout(self.model.encoder(features), loss.dropout, self.training))
        if isinstance(loss, Ge2eLoss):
            return self.head(embeddings.unflatten(0, (-1, *speakers.shape)))
        margin = loss.margin * min(1.0, progress / loss.margin_warmup) if loss.margin_warmup else loss.margin
        return self.head(embeddings, classes.repeat(len(embeddings) // len(classes)), margin)

    def features_of(
        self, crops: Tensor, speakers: Tensor, seconds: float, sounds: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Give each speed an equal part of the rows, and mix in any sounds. Returns the features and their classes.

        `crops` is (rows, crops, samples), or (rows, crops, frames, bands) where the data holds only features.
        """
        if crops.ndim == 4:
            return crops.flatten(0, 1), speakers.flatten()
        speeds, length = self.settings.batch.speeds, round(seconds * SAMPLE_RATE)
        parts = zip(crops.float().tensor_split(len(speeds)), speeds, strict=True)
        waveforms = torch.cat([change_speed(part.flatten(0, 1), speed, length) for part, speed in parts])
        classes = [part + index * self.speakers for index, part in enumerate(speakers.tensor_split(len(speeds)))]
        waveforms = alter_waveforms(waveforms, self.settings.augment, **sounds) if sounds else waveforms
        return self.model.features(waveforms)[0], torch.cat(classes).flatten()
