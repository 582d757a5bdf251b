"""The network with the loss that trains it, for one label a clip and for several."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wavesmith.tasks.classifier.network import ClassifierNetwork
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.clip_task import TargetObjective


class ClassifierObjective(TargetObjective):
    model: ClassifierNetwork
    class_weights: Tensor

    def __init__(self, settings: ClassifierSettings, class_weights: Tensor) -> None:
        super().__init__(ClassifierNetwork(settings, len(class_weights)), settings.augment, settings.loss.dropout)
        self.settings = settings.loss
        self.learns_backgrounds = settings.learns_backgrounds
        self.register_buffer("class_weights", class_weights, persistent=False)

    def losses(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        if labels.ndim == 2:  # several labels a clip
            smoothed = labels * (1 - self.settings.smoothing) + self.settings.smoothing * labels.mean(0)
            return {"loss": F.binary_cross_entropy_with_logits(logits, smoothed)}
        classes = len(self.class_weights)
        predicted = logits.argmax(1)
        if self.learns_backgrounds:
            # Backgrounds are one more class, whose logit is 0. So one that resembles a class lowers all the logits
            # alike, and leaves the choice among the classes as it was.
            logits = F.pad(logits, (0, 1))
        losses = F.cross_entropy(logits, labels, reduction="none", label_smoothing=self.settings.smoothing)
        if noise := self.settings.label_noise:
            # Each clip counts by the chance that its label is right, given what the network now believes.
            believed = (1 - noise) * logits.detach().softmax(1).gather(1, labels[:, None])[:, 0]
            losses = losses * torch.where(labels < classes, believed / (believed + noise / classes), 1.0)
        outputs = {
            "loss": (losses * F.pad(self.class_weights, (0, 1), value=1)[labels]).mean(),
            "accuracy": (predicted == labels).sum() / (labels < classes).sum(),
        }
        if self.settings.log_confusion:
            counts = torch.bincount(labels * classes + predicted, minlength=classes**2)
            outputs["confusion"] = counts[: classes**2].view(classes, -1)
        return outputs
