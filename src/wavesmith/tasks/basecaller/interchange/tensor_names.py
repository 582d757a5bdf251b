"""How Bonito and Dorado name and order a model's weights."""

import re
from collections.abc import Iterable

import numpy as np

from wavesmith.tasks.basecaller.networks.network import BasecallerNetworkSettings
from wavesmith.tasks.basecaller.networks.quartznet import QuartzNetSettings
from wavesmith.tasks.basecaller.networks.serial import Clamp, Lstm, SerialSettings

_TRANSFORMER_NAMES = (
    (r"^encoder\.convolutions\.(\d+)\.0(\.conv)?\.(weight|bias)", r"conv.\1.conv.\3"),
    (r"^encoder\.convolutions\.(\d+)\.0\.norm\.", r"conv.\1.norm.bn."),
    (r"^encoder\.layers\.", "transformer_encoder."),
    (r"\.query_key_value\.", ".self_attn.Wqkv."),
    (r"\.output\.", ".self_attn.out_proj."),
    (r"\.up\.", ".ff.fc1."),
    (r"\.down\.", ".ff.fc2."),
    (r"\.attention_norm\.", ".norm1."),
    (r"\.feedforward_norm\.", ".norm2."),
    (r"^encoder\.upsample\.", "upsample.linear."),
    (r"^head\.", "crf."),
)


def their_names(ours: Iterable[str], settings: BasecallerNetworkSettings, count_clamps: bool) -> dict[str, str]:
    """Each of our names to Dorado's. Bonito's have `encoder.` in front, and its numbers count the clamps."""
    encoder = settings.encoder
    rules: Iterable[tuple[str, str]] = _TRANSFORMER_NAMES
    if isinstance(encoder, SerialSettings):
        rules = _serial_names(encoder, count_clamps)
    elif isinstance(encoder, QuartzNetSettings):
        rules = _quartznet_names(encoder)
    names = {name: name for name in ours}
    for pattern, replacement in rules:
        names = {name: re.sub(pattern, replacement, theirs) for name, theirs in names.items()}
    return names


def _serial_names(encoder: SerialSettings, count_clamps: bool) -> Iterable[tuple[str, str]]:
    rules = []
    number = 0
    is_past_convolutions = False
    for index, layer in enumerate(encoder.layers):
        if isinstance(layer, Lstm) and not is_past_convolutions:
            is_past_convolutions = True
            number += 1  # a layer of theirs puts time first
        part = "rnn" if isinstance(layer, Lstm) else "linear" if is_past_convolutions else "conv"
        rules.append((rf"^encoder\.{index}\.0\.norm\.", f"{number}.norm.bn."))
        rules.append((rf"^encoder\.{index}\.(0\.conv|0|lstm)\.", f"{number}.{part}."))
        number += count_clamps or not isinstance(layer, Clamp)
    return [*rules, (r"^head\.", f"{number}.")]


def _quartznet_names(encoder: QuartzNetSettings) -> Iterable[tuple[str, str]]:
    rules = [(r"residual\.conv", "residual.0.conv"), (r"residual\.norm", "residual.1")]
    for repeat in range(max(block.repeat for block in encoder.blocks)):
        first = 4 * repeat  # each has a convolution, a norm, an activation and dropout
        parts = {"0": f"{first}.depthwise", "1.conv": f"{first}.pointwise", "conv": f"{first}.conv"}
        parts |= dict.fromkeys(("1.norm", "norm"), f"{first + 1}")
        rules += [(re.escape(f"repeats.{repeat}.{ours}"), f"conv.{theirs}") for ours, theirs in parts.items()]
    return [*rules, (r"^head\.linear", "decoder.layers.0")]


def with_rows_transposed(weights: dict[str, np.ndarray], groups: int) -> dict[str, np.ndarray]:
    """The head's rows go by state and then edge in theirs, and the other way in ours. `groups` is the outer count."""
    heads = {name: array for name, array in weights.items() if name.startswith("head.")}
    return weights | {name: array[np.arange(len(array)).reshape(groups, -1).T.ravel()] for name, array in heads.items()}
