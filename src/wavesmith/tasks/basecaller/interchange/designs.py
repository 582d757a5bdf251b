"""Which networks Dorado 1.4 and Bonito 1.1 can run.

Dorado builds its own few designs, and passes over what else a config says. So a near miss could load, and call wrongly.
"""

import re

from wavesmith.tasks.basecaller.networks.crf_head import CrfSettings
from wavesmith.tasks.basecaller.networks.network import BasecallerNetworkSettings
from wavesmith.tasks.basecaller.networks.serial import Clamp, Convolution, Lstm, SerialSettings
from wavesmith.tasks.basecaller.networks.windowed_transformer import WindowedTransformerSettings

ROTARY_BASE = 10_000.0
_BLANK_SCORE = 2.0
_TANH_SCALE = 5.0
_SCORE_CLAMP = (-5.0, 5.0)
_LEAST_SWISH = -0.28
_SWISH_CLAMP = 3.5
_CLASSIC_LSTMS = 5

Rules = dict[str, bool]
"""What the tool needs, in words, and whether the network has it."""


def unmet_needs(settings: BasecallerNetworkSettings, tool: str) -> list[str]:
    encoder = settings.encoder
    head = settings.head
    if tool == "bonito" and (encoder.kind, head.kind) == ("quartznet", "ctc"):
        return []
    if not isinstance(encoder, SerialSettings | WindowedTransformerSettings):
        quartznet = ", or QuartzNet with a CTC head" if tool == "bonito" else ""
        return [f"a serial or transformer encoder{quartznet}, where this has a {encoder.kind} encoder"]
    if not isinstance(head, CrfSettings):
        return ["a CRF head"]
    rules = {f"a head.blank_score of {_BLANK_SCORE}": head.blank_score == _BLANK_SCORE}
    if isinstance(encoder, WindowedTransformerSettings):
        rules |= _transformer_rules(encoder, head, tool)
    elif tool == "bonito":
        rules["convolutions, then LSTMs, then only linear layers"] = _has_order(encoder, "[cl|]+r[rl|]*")
    elif _has_order(encoder, r"([cl]\|?){3}r+l?"):
        rules |= _dorado_layer_rules(encoder) | _dorado_head_rules(encoder, head)
    else:
        rules["three convolutions, then LSTMs, then one linear layer at most"] = False
    return [need for need, is_met in rules.items() if not is_met]


def is_classic(encoder: SerialSettings) -> bool:
    """Whether Dorado takes it for its design from before v4, which only the short form of config describes."""
    first = encoder.layers[0]
    return isinstance(first, Convolution) and first.size == 4 and isinstance(encoder.layers[-1], Lstm)


def _has_order(encoder: SerialSettings, pattern: str) -> bool:
    """The pattern has c for a convolution, l for one that is linear, r for an LSTM, and | for a clamp."""

    def letter(layer: Convolution | Lstm | Clamp) -> str:
        if isinstance(layer, Convolution):
            return "l" if (layer.width, layer.activation, layer.norm) == (1, "none", False) else "c"
        return "r" if isinstance(layer, Lstm) else "|"

    return bool(re.fullmatch(pattern, "".join(map(letter, encoder.layers))))


def _transformer_rules(encoder: WindowedTransformerSettings, head: CrfSettings, tool: str) -> Rules:
    rules = {"no head.clamp": head.clamp is None}
    if tool == "bonito":
        return rules | {f"an encoder.rotary_base of {ROTARY_BASE}": encoder.rotary_base == ROTARY_BASE}
    return (
        rules | _activation_rule(encoder.convolutions) | {"a head without bias or tanh": not (head.bias or head.tanh)}
    )


def _activation_rule(convolutions: tuple[Convolution, ...]) -> Rules:
    return {"swish or tanh after each convolution": all(part.activation in ("swish", "tanh") for part in convolutions)}


def _dorado_layer_rules(encoder: SerialSettings) -> Rules:
    layers = encoder.layers
    convolutions = tuple(layer for layer in layers if isinstance(layer, Convolution))[:3]
    lstms = [layer for layer in layers if isinstance(layer, Lstm)]
    clamps = [(layers[index - 1], layer) for index, layer in enumerate(layers) if isinstance(layer, Clamp)]
    rules = _activation_rule(convolutions) | {
        "a first convolution of size 16, or of 4 as in crf": convolutions[0].size == 16 or is_classic(encoder),
        "LSTMs as wide as the third convolution": all(lstm.size == convolutions[2].size for lstm in lstms),
        "LSTMs that alternate, the first in reverse": all(lstm.reverse != bool(n % 2) for n, lstm in enumerate(lstms)),
        f"clamps that only cut swish at {_SWISH_CLAMP}": all(
            _cuts_only_swish(before, clamp) for before, clamp in clamps
        ),
    }
    if is_classic(encoder):
        shapes = [(layer.size, layer.width, layer.stride, layer.activation) for layer in convolutions]
        usual = [(4, 5, 1, "swish"), (16, 5, 1, "swish"), (convolutions[2].size, 19, encoder.frame_stride, "swish")]
        is_usual = shapes == usual and len(lstms) == _CLASSIC_LSTMS and not clamps
        rules["after a first convolution of size 4, the layers of crf, at any LSTM size and stride"] = is_usual
    else:  # Dorado's kernels for Apple silicon are built for these shapes.
        is_usual = [layer.width for layer in convolutions[:2]] == [5, 5] and convolutions[1].size == 16
        rules["two first convolutions of width 5, the second of size 16"] = is_usual
    return rules


def _cuts_only_swish(before: Convolution | Lstm | Clamp, clamp: Clamp) -> bool:
    is_swish = isinstance(before, Convolution) and before.activation == "swish"
    return is_swish and clamp.low <= _LEAST_SWISH and clamp.high == _SWISH_CLAMP


def _dorado_head_rules(encoder: SerialSettings, head: CrfSettings) -> Rules:
    rules = {f"a head.clamp of {list(_SCORE_CLAMP)}, if any": head.clamp in (None, _SCORE_CLAMP)}
    # On Apple silicon, Dorado ignores the config's head, and chooses tanh by the size of the first convolution.
    if is_classic(encoder):
        return rules | {f"a head of tanh times {_TANH_SCALE}": head.tanh and head.scale == _TANH_SCALE}
    has_clamps = any(isinstance(layer, Clamp) for layer in encoder.layers)
    return rules | {
        "a linear head, without tanh or a scale": not head.tanh and head.scale == 1,
        "a head without bias": not head.bias,
        "a head.clamp, where the encoder has clamps": bool(head.clamp) or not has_clamps,
    }
