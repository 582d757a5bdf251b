"""The deployable network, and the objective that trains it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.data.augment import alter_view, alter_waveforms
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.spectrum import SpectrumModel


class ClassifierNetwork(nn.Module):
    """(batch, samples) at 16 kHz to calibrated logits, (batch, classes)."""

    blend: Tensor

    def __init__(self, settings: ClassifierSettings, classes: int) -> None:
        super().__init__()
        self.features = settings.features.build()
        self.encoder = settings.encoder.build(self.features.size)
        self.head = nn.Linear(settings.encoder.outputs, classes, bias=False)
        self.spectrum = SpectrumModel(classes) if settings.output.spectrum_model else None
        self.register_buffer("blend", torch.ones(1 if self.spectrum is None else 2))

    def opinions(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(batch, models, classes): the network's own logits, then the spectrum model's if there is one."""
        logits = [self.head(self.encoder(*self.features(waveforms, lengths)))]
        return torch.stack(logits if self.spectrum is None else [*logits, self.spectrum(waveforms, lengths)], 1)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return (self.opinions(waveforms, lengths) * self.blend[:, None]).sum(1)


class ClassifierObjective(nn.Module):
    class_weights: Tensor

    def __init__(self, settings: ClassifierSettings, class_weights: Tensor) -> None:
        super().__init__()
        self.settings, self.model = settings, ClassifierNetwork(settings, len(class_weights))
        self.register_buffer("class_weights", class_weights, persistent=False)

    def forward(
        self, progress: float, crops: Tensor, labels: Tensor, lengths: Tensor | None = None, **sounds: Tensor
    ) -> dict[str, Tensor]:
        settings, classes = self.settings.loss, len(self.class_weights)
        with torch.autocast(crops.device.type, enabled=False):
            waveforms = alter_waveforms(crops.float(), self.settings.augment, **sounds)
            copies = len(waveforms) // len(crops)
            lengths = None if lengths is None else lengths.repeat(copies)
            features, frames = alter_view(self.model.features, waveforms, lengths, self.settings.augment)
        encoded = F.dropout(self.model.encoder(features, frames), settings.dropout, self.training)
        logits, labels = self.model.head(encoded).float(), labels.repeat(copies)
        losses = F.cross_entropy(logits, labels, reduction="none", label_smoothing=settings.smoothing)
        predicted = logits.argmax(1)
        outputs = {
            "loss": (losses * self.class_weights[labels]).mean(),
            "accuracy": (predicted == labels).float().mean(),
        }
        if settings.log_confusion:
            outputs["confusion"] = torch.bincount(labels * classes + predicted, minlength=classes**2).view(classes, -1)
        return outputs
