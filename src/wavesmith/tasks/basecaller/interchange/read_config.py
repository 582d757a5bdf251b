"""Bonito's config.toml, which is Dorado's too, as our settings."""

import re
from pathlib import Path

from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.settings import Table, read_toml

# A network overrates its bases. The line that fits Bonito 0.2.3's on real chunks is 0.49 Q + 3.4, and this lies below.
CAUTIOUS_QSCORE = {"scale": 0.5, "bias": 2.5}
_CHEMISTRIES = re.compile(r"r9\.4\.1|r9\.5|r10\.4\.1|r10\.[34]|rna00[24]")
_ONLY_R10_RATE = 5000
"""No other chemistry is sampled at this rate."""


def read_config(path: Path) -> Table:
    """Our TOML, or Bonito's."""
    config = read_toml(path)
    if "modbases" in config:
        raise WavesmithError(f"{path}: is a model of modified bases, which Wavesmith does not call.")
    if not config.keys() & {"model", "block", "global_norm"}:
        return config
    try:
        model = config["model"] if isinstance(config.get("model"), dict) else {}
        labels = "".join(model.get("seqdist", {}).get("alphabet") or config.get("labels", {}).get("labels", "NACGT"))
        if labels != "NACGT":
            raise ValueError(f"its labels are {labels}, and only NACGT is supported")
        if config.get("input", {}).get("features", 1) != 1:
            raise ValueError("it reads more than the current, as duplex models do")
        if "transformer_encoder" in model.get("encoder", {}):
            network = _transformer(model)
        else:
            network = _quartznet(config) if "block" in config else _crf(config)
        calling = {
            ours: config["basecaller"][key]
            for key, ours in (("chunksize", "chunk"), ("overlap", "overlap"))
            if key in config.get("basecaller", {})
        }
        if unused := [name for name in ("lr_scheduler", "optim") if name in config]:
            note(f"{path}: not used: {', '.join(unused)}")
        return network | {"signal": _signal(config, path), "calling": calling}
    except KeyError as error:
        raise WavesmithError(f"{path}: is a Bonito config that lacks {error}.") from error
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise WavesmithError(f"{path}: is a Bonito config that cannot be used: {error}.") from error


def _quartznet(config: Table) -> Table:
    blocks = [
        {key: value[0] if isinstance(value, list) else value for key, value in block.items()}
        for block in config["block"]
    ]
    activation = config.get("encoder", {}).get("activation", "relu")
    return {"preset": "quartznet", "encoder": {"kind": "quartznet", "activation": activation, "blocks": blocks}}


def _crf(config: Table) -> Table:
    encoder = config["encoder"]
    state_length = config.get("global_norm", {}).get("state_len", 5)
    if encoder.get("type", "serial") != "serial" or encoder.get("rnn_type", "lstm") != "lstm":
        raise ValueError("its encoder is neither an LSTM model nor a transformer")
    layers = []
    head = {}
    for layer in encoder["sublayers"] if "type" in encoder else _classic_layers(encoder):
        if layer["type"] == "linearcrfencoder":
            head = _head(layer, state_length)
        elif layer["type"] == "clamp" and head:
            head["clamp"] = [layer["min"], layer["max"]]
        elif layer["type"] != "permute":
            layers.append(_layer(layer))
    if not head:
        raise ValueError("it has no linearcrfencoder layer")
    return {"preset": "crf", "encoder": {"kind": "serial", "layers": layers}, "head": head}


def _transformer(model: Table) -> Table:
    parts = model["encoder"]
    layer = parts["transformer_encoder"]["layer"]
    encoder = {
        "kind": "transformer",
        "convolutions": [_layer(part) for part in parts["conv"]["sublayers"] if part["type"] != "permute"],
        "depth": parts["transformer_encoder"]["depth"],
        "heads": layer["nhead"],
        "feedforward": layer["dim_feedforward"],
        "window": layer["attn_window"],
        "deepnorm_alpha": layer["deepnorm_alpha"],
        "rotary_base": layer.get("theta", layer.get("rotary_base", 10_000.0)),
        "upsample": parts["upsample"]["scale_factor"],
    }
    return {"preset": "transformer", "encoder": encoder, "head": _head(parts["crf"], model["seqdist"]["state_len"])}


def _head(layer: Table, state_length: int) -> Table:
    if layer.get("activation") not in (None, "tanh"):
        raise ValueError(f"its linearcrfencoder has the activation {layer['activation']}")
    return {
        "kind": "crf",
        "state_length": layer.get("state_len", state_length),
        "bias": layer.get("bias", True),
        "tanh": layer.get("activation") == "tanh",
        "scale": layer.get("scale") or 1.0,
        "blank_score": layer.get("blank_score"),
    }


def _classic_layers(encoder: Table) -> list[Table]:
    features = encoder.get("features", 768)
    count = encoder.get("num_layers", 5)
    first = encoder.get("first_conv_size", 4)
    shapes = ((first, 5, 1), (16, 5, 1), (features, encoder.get("winlen", 19), encoder.get("stride", 5)))
    shared = {"type": "convolution", "activation": encoder.get("activation", "swish"), "norm": encoder.get("norm")}
    head = {"activation": "tanh", "scale": encoder.get("scale", 5.0), "blank_score": encoder.get("blank_score")}
    return [
        *(shared | {"size": size, "winlen": width, "stride": stride} for size, width, stride in shapes),
        *({"type": "lstm", "size": features, "reverse": (count - index) % 2} for index in range(count)),
        {"type": "linearcrfencoder", **head},
    ]


def _layer(layer: Table) -> Table:
    kind = layer["type"]
    bias = layer.get("bias", True)
    if kind == "lstm":
        return {"kind": "lstm", "size": layer["size"], "reverse": bool(layer.get("reverse")), "bias": bias}
    if kind == "clamp":
        return {"kind": "clamp", "low": layer["min"], "high": layer["max"]}
    if kind == "linear":
        return {"kind": "convolution", "size": layer["out_features"], "bias": bias}
    if kind != "convolution" or layer.get("norm") not in (None, "batchnorm"):
        raise ValueError(f"this {kind} layer is not supported")
    if layer.get("padding", layer["winlen"] // 2) != layer["winlen"] // 2:
        raise ValueError("a convolution's padding must be half of its winlen")
    shape = {"size": layer["size"], "width": layer["winlen"], "stride": layer.get("stride", 1), "bias": bias}
    return {
        "kind": "convolution",
        **shape,
        "activation": layer.get("activation") or "none",
        "norm": bool(layer.get("norm")),
    }


def _chemistry(config: Table, path: Path) -> str | None:
    """Older configs do not state it, and leave it to their folder's name."""
    run = config.get("run_info", {})
    implied = "r10.4.1" if run.get("sample_rate") == _ONLY_R10_RATE else None
    clues = (run.get("chemistry"), run.get("sample_type"), implied, config.get("model"), path.resolve().parent.name)
    named = _CHEMISTRIES.search(str(clues).lower())
    return named[0] if named else None


def _signal(config: Table, path: Path) -> Table:
    """A config that names no scaling leaves it to the training chunks or, on import, to the config's era."""
    signal: Table = {}
    if chemistry := _chemistry(config, path):
        signal["chemistry"] = chemistry
    elif config.get("run_info", {}).get("sample_type") == "dna":
        signal["molecule"] = "dna"
    if rate := config.get("run_info", {}).get("sample_rate") or {"r9.4.1": 4000}.get(signal.get("chemistry", "")):
        signal["sample_rate"] = rate
    strategy = config.get("scaling", {}).get("strategy")
    if strategy:
        signal["scaling"] = strategy.replace("_", "")
    if strategy == "pa":
        fixed = config.get("standardisation")
        if fixed is None:
            return signal
        if not fixed.get("standardise"):
            return signal | {"mean": 0.0, "deviation": 1.0}
        return signal | {"mean": fixed["mean"], "deviation": fixed["stdev"]}
    if "normalisation" in config:
        constants = config["normalisation"]
        signal |= {
            "scaling": signal.get("scaling", "quantile"),
            "quantiles": [constants["quantile_a"], constants["quantile_b"]],
        }
        signal["multipliers"] = [constants["shift_multiplier"], constants["scale_multiplier"]]
    return signal
