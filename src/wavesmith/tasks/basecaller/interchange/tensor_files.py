"""A network's weights as the files of Dorado or Bonito."""

import io
import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from wavesmith.inference.torch_runtime import weights_of
from wavesmith.nn.layers import NormedConv, TimeConv
from wavesmith.tasks.basecaller.interchange.designs import is_classic
from wavesmith.tasks.basecaller.interchange.tensor_names import their_names, with_rows_transposed
from wavesmith.tasks.basecaller.networks.crf_head import CrfSettings
from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork, BasecallerNetworkSettings
from wavesmith.tasks.basecaller.networks.serial import SerialSettings
from wavesmith.tasks.basecaller.networks.windowed_transformer import WindowedTransformerSettings


def dorado_files(network: BasecallerNetwork, settings: BasecallerNetworkSettings) -> dict[str, bytes]:
    tensors = _as_theirs(_folded(network, settings), settings, count_clamps=False)
    return {f"{name}.tensor": _archive(tensor) for name, tensor in tensors}


def bonito_files(network: BasecallerNetwork, settings: BasecallerNetworkSettings) -> dict[str, bytes]:
    """Bonito pairs tensors by their shapes and order, so none may be missing or out of turn."""
    state = {}
    for name, tensor in _as_theirs(weights_of(network), settings, count_clamps=True):
        layer, is_attention, _ = name.partition("self_attn.Wqkv.")
        if is_attention and isinstance(settings.encoder, WindowedTransformerSettings):
            state[f"encoder.{layer}deepnorm_alpha"] = torch.tensor(settings.encoder.residual_gain)
        state[name if name.startswith("decoder.") else f"encoder.{name}"] = tensor
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return {"weights_1.tar": buffer.getvalue()}


def _as_theirs(
    weights: dict[str, np.ndarray], settings: BasecallerNetworkSettings, count_clamps: bool
) -> Iterator[tuple[str, Tensor]]:
    if isinstance(settings.head, CrfSettings):
        weights = with_rows_transposed(weights, 4)
    for ours, name in their_names(weights, settings, count_clamps).items():
        tensor = torch.tensor(weights[ours])
        yield name, tensor.flatten(1) if name.endswith(".linear.weight") else tensor


@torch.no_grad()
def _folded(network: BasecallerNetwork, settings: BasecallerNetworkSettings) -> dict[str, np.ndarray]:
    """With norms in the convolutions, and with each bias that Dorado loads."""
    weights = {name: value for name, value in network.state_dict().items() if ".norm." not in name}
    for name, module in network.encoder.named_modules(prefix="encoder"):
        if isinstance(module, NormedConv):
            weights[f"{name}.conv.weight"], weights[f"{name}.conv.bias"] = module.folded()
        elif isinstance(module, TimeConv):
            weights.setdefault(f"{name}.bias", torch.zeros(module.out_channels))
        elif isinstance(module, nn.LSTM):  # on a GPU, Dorado reads only the first of the two biases
            zeros = torch.zeros(4 * module.hidden_size)
            biases = [f"{name}.bias_{part}_l0" for part in ("ih", "hh")]
            weights[biases[0]] = weights.get(biases[0], zeros) + weights.get(biases[1], zeros)
            weights[biases[1]] = zeros
    if isinstance(settings.encoder, SerialSettings) and is_classic(settings.encoder):
        weights.setdefault("head.linear.bias", torch.zeros(len(weights["head.linear.weight"])))
    return {name: value.numpy() for name, value in weights.items()}


def _archive(tensor: Tensor) -> bytes:
    module = nn.Module()
    module.register_parameter("0", nn.Parameter(tensor, requires_grad=False))
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Dorado reads no newer format
        torch.jit.save(torch.jit.script(module), buffer)
    return buffer.getvalue()
