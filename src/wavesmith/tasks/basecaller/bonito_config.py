"""Bonito's config.toml as our settings."""

import re
from pathlib import Path

from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.settings import Table, read_toml

_CHEMISTRIES = re.compile(r"r9\.4\.1|r10\.4\.1|r10\.[34]|rna00[24]")


def read_config(path: Path) -> Table:
    """Our TOML, or Bonito's."""
    config = read_toml(path)
    if not config.keys() & {"model", "block", "global_norm"}:
        return config
    try:
        labels = "".join(config.get("labels", {}).get("labels", "NACGT"))
        if labels != "NACGT":
            raise ValueError(f"its labels are {labels}, and only NACGT is supported")
        if "transformer_encoder" in config.get("model", {}).get("encoder", {}):
            raise ValueError("only convolutions and LSTMs are supported, not transformers")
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
        raise ValueError("only convolutions and LSTMs are supported, not transformers")
    layers = []
    head = {}
    for layer in encoder["sublayers"] if "type" in encoder else _classic_layers(encoder):
        if layer["type"] == "linearcrfencoder":
            head = {
                "kind": "crf",
                "state_length": layer.get("state_len", state_length),
                "bias": layer.get("bias", True),
            }
            head |= {
                "tanh": layer.get("activation") == "tanh",
                "scale": layer.get("scale") or 1.0,
                "blank_score": layer.get("blank_score"),
            }
        elif layer["type"] == "clamp" and head:
            head["clamp"] = [layer["min"], layer["max"]]
        elif layer["type"] != "permute":
            layers.append(_layer(layer))
    if not head:
        raise ValueError("it has no linearcrfencoder layer")
    return {"preset": "crf", "encoder": {"kind": "serial", "layers": layers}, "head": head}


def _classic_layers(encoder: Table) -> list[Table]:
    features = encoder.get("features", 768)
    count = encoder.get("num_layers", 5)
    shapes = ((4, 5, 1), (16, 5, 1), (features, encoder.get("winlen", 19), encoder.get("stride", 5)))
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


def _signal(config: Table, path: Path) -> Table:
    """A config that names no scaling leaves it to the training chunks or, on import, to the model's era."""
    signal: Table = {}
    if named := _CHEMISTRIES.search(f"{config.get('model')} {path.resolve().parent.name}".lower()):
        signal["chemistry"] = named[0]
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
