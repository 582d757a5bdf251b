"""The network with the loss that trains it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.tasks.classifier.network import ClassifierNetwork
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.clip_recipe import ClipObjective


class ClassifierObjective(ClipObjective):
    model: ClassifierNetwork
    class_weights: Tensor

    def __init__(self, settings: ClassifierSettings, class_weights: Tensor) -> None:
        super().__init__(ClassifierNetwork(settings, len(class_weights)), settings.augment, settings.loss.dropout)
        self.settings = settings.loss
        self.register_buffer("class_weights", class_weights, persistent=False)

    def output_layers(self) -> list[nn.Module]:
        return [*super().output_layers(), self.model.head]

    def forward(
        self, progress: float, crops: Tensor, labels: Tensor, lengths: Tensor | None = None, **sounds: Tensor
    ) -> dict[str, Tensor]:
        logits = self.model.head(self.embed_augmented(crops, lengths, sounds)).float()
        labels = torch.cat([labels] * (len(logits) // len(labels)))
        if labels.ndim == 2:  # several labels a clip
            smoothed = labels * (1 - self.settings.smoothing) + self.settings.smoothing * labels.mean(0)
            return {"loss": F.binary_cross_entropy_with_logits(logits, smoothed)}
        losses = F.cross_entropy(logits, labels, reduction="none", label_smoothing=self.settings.smoothing)
        predicted = logits.argmax(1)
        outputs = {
            "loss": (losses * self.class_weights[labels]).mean(),
            "accuracy": (predicted == labels).float().mean(),
        }
        if self.settings.log_confusion:
            classes = len(self.class_weights)
            outputs["confusion"] = torch.bincount(labels * classes + predicted, minlength=classes**2).view(classes, -1)
        return outputs
