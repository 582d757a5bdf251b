"""The deployable network, and the objective that trains it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.effects import change_speed
from wavesmith.data.augment import alter_features, alter_waveforms
from wavesmith.nn.frontend import LogMel
from wavesmith.nn.margin import AngularMargin
from wavesmith.tasks.speaker.backend import Backend
from wavesmith.tasks.speaker.settings import SpeakerSettings

_LDA_CROPS_A_CLASS = 4


class SpeakerNetwork(nn.Module):
    """(batch, samples) at 16 kHz to unit vectors whose cosine is the score."""

    def __init__(self, settings: SpeakerSettings) -> None:
        super().__init__()
        self.features = LogMel(settings.features)
        self.encoder = settings.encoder.build(self.features.size)
        self.backend = Backend(settings.encoder.outputs, settings.backend)

    def encode(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.encoder(*self.features(waveforms, lengths))

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.backend(self.encode(waveforms, lengths))


class SpeakerObjective(nn.Module):
    cohort: Tensor

    def __init__(self, settings: SpeakerSettings, speakers: int) -> None:
        super().__init__()
        self.settings, self.speakers = settings, speakers
        self.model = SpeakerNetwork(settings)
        outputs, width = settings.encoder.outputs, settings.loss.projection
        self.projection = nn.Sequential(nn.Linear(outputs, width), nn.BatchNorm1d(width)) if width else nn.Identity()
        self.head = AngularMargin(width or outputs, speakers * len(settings.batch.speeds), settings.loss.scale)
        crops_a_speaker = len(settings.batch.speeds) * (_LDA_CROPS_A_CLASS if settings.backend.method == "lda" else 1)
        # A buffer, so that a checkpoint holds everything that goes into the published model.
        cohort_size = min(speakers, max(2, int(settings.backend.crops) // crops_a_speaker))
        self.register_buffer("cohort", torch.zeros(cohort_size, self.model.backend.size))

    def forward(self, progress: float, crops: Tensor, speakers: Tensor, **sounds: Tensor) -> dict[str, Tensor]:
        augment, loss = self.settings.augment, self.settings.loss
        with torch.autocast(crops.device.type, enabled=False):
            waveforms, classes = self.at_all_speeds(crops.float(), speakers, self.settings.batch.seconds)
            features, _ = self.model.features(alter_waveforms(waveforms, augment, **sounds))
            features = alter_features(features, augment)
        embeddings = self.projection(F.dropout(self.model.encoder(features), loss.dropout, self.training))
        margin = loss.margin * min(1.0, progress / loss.margin_warmup) if loss.margin_warmup else loss.margin
        return self.head(embeddings, classes.repeat(len(embeddings) // len(classes)), margin)

    def at_all_speeds(self, crops: Tensor, speakers: Tensor, seconds: float) -> tuple[Tensor, Tensor]:
        """Give each speed an equal part of the batch. Returns the waveforms and their classes."""
        speeds, length = self.settings.batch.speeds, round(seconds * SAMPLE_RATE)
        parts = zip(crops.tensor_split(len(speeds)), speeds, strict=True)
        waveforms = [change_speed(part, speed, length) for part, speed in parts]
        classes = [part + index * self.speakers for index, part in enumerate(speakers.tensor_split(len(speeds)))]
        return torch.cat(waveforms), torch.cat(classes)
