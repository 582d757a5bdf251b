"""Starting from another classifier, or from a pretrained encoder."""

from dataclasses import replace

import numpy as np
import torch

from wavesmith.inference.saved_model import SavedModel
from wavesmith.nn.deepspeech2 import DeepSpeech2Settings
from wavesmith.tasks.classifier.network import ClassifierNetwork
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.transfer import take_encoder

_BATCH_NORM_EPSILON = 1e-5


@torch.no_grad()
def start_from(network: ClassifierNetwork, init: SavedModel, settings: ClassifierSettings, labels: list[str]) -> None:
    """Take the encoder with its statistics, and the head's rows for the labels that both models have."""
    if isinstance(settings.encoder, DeepSpeech2Settings) and not settings.encoder.conv_norm:
        init = replace(init, weights=_fold_conv_norms(init.weights))
    take_encoder(network.encoder, init, freeze="encoder" in settings.transfer.freeze)
    for label, row in zip(init.card.labels, init.weights.get("head.weight", []), strict=True):
        if label in labels:
            network.head.weight[labels.index(label)] = torch.from_numpy(row)
    for name, parameter in network.encoder.named_parameters():
        if name.partition(".")[0] in settings.transfer.freeze and ".norm." not in name:
            parameter.requires_grad_(False)


def _fold_conv_norms(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    folded = {name: array for name, array in weights.items() if not ("convolutions." in name and ".norm." in name)}
    for stage in {name.partition(".norm.")[0] for name in weights.keys() - folded.keys()}:
        norm = {key: weights[f"{stage}.norm.{key}"] for key in ("weight", "bias", "running_mean", "running_var")}
        scale = norm["weight"] / np.sqrt(norm["running_var"] + _BATCH_NORM_EPSILON)
        folded[f"{stage}.conv.weight"] = weights[f"{stage}.conv.weight"] * scale[:, None, None, None]
        folded[f"{stage}.conv.bias"] = (weights[f"{stage}.conv.bias"] - norm["running_mean"]) * scale + norm["bias"]
    return folded
