"""Taking over the encoder of another model."""

from dataclasses import replace

from torch import nn

from wavesmith.inference.saved_model import SavedModel
from wavesmith.inference.torch_runtime import load_weights, weights_of


def take_encoder(encoder: nn.Module, init: SavedModel, freeze: bool) -> None:
    """A pretrained encoder comes without the `output` layer that follows its pooling. That one starts afresh."""
    own = {f"encoder.{name}": array for name, array in weights_of(encoder).items()}
    fresh = {name: own[name] for name in own.keys() - init.weights.keys() if name.startswith("encoder.output.")}
    load_weights(encoder, replace(init, weights=init.weights | fresh), prefix="encoder.")
    for name, part in encoder.named_modules():
        if freeze and name and not (fresh and name == "output"):
            part.requires_grad_(False)
            if isinstance(part, nn.modules.batchnorm._BatchNorm):
                part.register_forward_pre_hook(_keep_statistics)


def _keep_statistics(norm: nn.Module, _: object) -> None:
    norm.eval()  # on every call, since train() on the whole network undoes it
