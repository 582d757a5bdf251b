"""Taking over the encoder of another model, with whatever it has of adapter, pooling and projection."""

from collections.abc import Collection

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from wavesmith.inference.torch_runtime import fill, weights_under
from wavesmith.models.store import SavedModel
from wavesmith.nn.networks import AudioNetwork, part_prefixes, rename_prefixes
from wavesmith.tasks.common.audio_settings import AudioTaskSettings


def start_from(network: AudioNetwork, init: SavedModel, settings: AudioTaskSettings) -> None:
    take_parts(network, init, settings.transfer.freeze)
    if settings.transfer.top_layers is not None and settings.tuned_layers is not None:
        freeze_below(network, settings.tuned_layers)


def take_parts(network: AudioNetwork, init: SavedModel, freeze: Collection[str] = ()) -> None:
    """A part that the model lacks starts afresh, and is never frozen."""
    weights = dict(init.weights)
    rename_prefixes(weights, part_prefixes(network))
    for prefix, part in network.transferable_parts().items():
        given = weights_under(prefix, weights)
        if part is network.encoder:
            given = network.encoder.adapted(given)
        elif not given:
            continue
        fill(part, given, init.folder)
        if "encoder" in freeze:
            _freeze(part)
    for name, parameters in network.encoder.named_parts().items():
        for parameter in parameters if name in freeze else ():
            parameter.requires_grad_(False)


def freeze_below(network: AudioNetwork, top_layers: int) -> None:
    """Of the encoder, pooling and projection, only the encoder's top layers go on learning.

    Their batch-norm keeps its statistics: a few minutes of small batches would only spoil those.
    """
    learning = [weight for layer in network.encoder.top_layers(top_layers) for weight in layer.parameters()]
    learning += network.encoder.named_parts().get("mix", [])
    learning = [weight for weight in learning if weight.requires_grad]
    for prefix, part in network.transferable_parts().items():
        if prefix != "adapter.":
            _freeze(part)
    for weight in learning:
        weight.requires_grad_(True)


def keep_statistics(network: AudioNetwork) -> None:
    for part in network.transferable_parts().values():
        part.register_forward_pre_hook(_in_eval_mode)


def _freeze(part: nn.Module) -> None:
    part.requires_grad_(False)
    part.register_forward_pre_hook(_in_eval_mode)


def _in_eval_mode(part: nn.Module, _: object) -> None:
    for layer in part.modules():  # on every call, since train() on the whole network undoes it
        if isinstance(layer, _BatchNorm | _DropoutNd):
            layer.eval()
