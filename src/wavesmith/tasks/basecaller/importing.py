"""Bonito's model folders and config.toml."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.console import warn
from wavesmith.errors import WavesmithError
from wavesmith.inference.foreign import Checkpoint
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.inference.torch_runtime import weights_of
from wavesmith.settings import Table, as_table, check, merge, read_toml
from wavesmith.tasks.base import read_preset
from wavesmith.tasks.basecaller.network import BasecallerNetwork
from wavesmith.tasks.basecaller.settings import BasecallerSettings

_CHEMISTRIES = re.compile(r"r9\.4\.1|r10\.4\.1|r10\.[34]|rna00[24]")


def read_config(path: Path) -> Table:
    """Our TOML, or Bonito's."""
    config = read_toml(path)
    if not config.keys() & {"model", "block", "global_norm"}:
        return config
    try:
        if (labels := "".join(config.get("labels", {}).get("labels", "NACGT"))) != "NACGT":
            raise ValueError(f"its labels are {labels}, and only NACGT is supported")
        network = _quartznet(config) if "block" in config else _crf(config)
        calling = {
            ours: config["basecaller"][key]
            for key, ours in (("chunksize", "chunk"), ("overlap", "overlap"))
            if key in config.get("basecaller", {})
        }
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
    encoder, state_length = config["encoder"], config.get("global_norm", {}).get("state_len", 5)
    if encoder.get("type", "serial") != "serial" or encoder.get("rnn_type", "lstm") != "lstm":
        raise ValueError("only convolutions and LSTMs are supported, not transformers")
    layers, head = [], {}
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
    features, count = encoder.get("features", 768), encoder.get("num_layers", 5)
    shapes = ((4, 5, 1), (16, 5, 1), (features, encoder.get("winlen", 19), encoder.get("stride", 5)))
    shared = {"type": "convolution", "activation": encoder.get("activation", "swish"), "norm": encoder.get("norm")}
    head = {"activation": "tanh", "scale": encoder.get("scale", 5.0), "blank_score": encoder.get("blank_score")}
    return [
        *(shared | {"size": size, "winlen": width, "stride": stride} for size, width, stride in shapes),
        *({"type": "lstm", "size": features, "reverse": (count - index) % 2} for index in range(count)),
        {"type": "linearcrfencoder", **head},
    ]


def _layer(layer: Table) -> Table:
    kind, bias = layer["type"], layer.get("bias", True)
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
    if config.get("scaling", {}).get("strategy") == "pa":
        fixed = config.get("standardisation", {})
        return (
            signal
            | {"scaling": "pa"}
            | ({"mean": fixed["mean"], "deviation": fixed["stdev"]} if fixed.get("standardise") else {})
        )
    if "normalisation" in config:
        own = config["normalisation"]
        signal |= {"scaling": "quantile", "quantiles": [own["quantile_a"], own["quantile_b"]]}
        signal["multipliers"] = [own["shift_multiplier"], own["scale_multiplier"]]
    return signal


def convert(checkpoint: Checkpoint) -> SavedModel | None:
    if not any(re.match(r"encoder\.(encoder\.)?\d+\.", name) for name in checkpoint.tensors):
        return None
    path = checkpoint.config or checkpoint.path.with_name("config.toml")
    if not path.is_file():
        raise WavesmithError(f"{checkpoint.path}: is a Bonito model without its config.toml. Name that with --config.")
    table = read_config(path)
    table = merge(read_preset("basecaller", table.pop("preset", "crf")), table)
    is_early = table["head"]["kind"] == "ctc" or table.get("signal", {}).get("chemistry") in (
        None,
        "r9.4.1",
        "r10.3",
        "r10.4",
    )
    table = merge({"signal": {"scaling": "medmad" if is_early else "quantile"}}, table)
    settings, quality = check(BasecallerSettings, table, path), read_toml(path).get("qscore", {})
    if not quality:
        warn(f"{path}: has no [qscore] calibration, so this model's qualities may promise too much.")
    card = Card(
        task="basecaller",
        settings=as_table(settings),
        labels=list("ACGT"),
        preprocessing={**as_table(settings.signal), "stride": settings.encoder.stride},
        thresholds={"quality_scale": quality.get("scale", 1.0), "quality_bias": quality.get("bias", 0.0)},
        imported=f"Bonito {settings.head.kind.upper()}",
    )
    return SavedModel(checkpoint.path, card, _paired(checkpoint, settings), {})


def _paired(checkpoint: Checkpoint, settings: BasecallerSettings) -> dict[str, np.ndarray]:
    """Names differ between Bonito's versions, so tensors are paired by their order, as it does itself."""

    def learned(weights: dict[str, Any]) -> dict[str, np.ndarray]:
        return {name: array for name, array in weights.items() if "num_batches" not in name and "seqdist" not in name}

    ours, theirs = learned(weights_of(BasecallerNetwork(settings))), learned(checkpoint.tensors)
    if [a.squeeze().shape for a in ours.values()] != [a.squeeze().shape for a in theirs.values()]:
        raise WavesmithError(f"{checkpoint.path}: its weights do not fit the network of its config.toml.")
    weights = {name: array.reshape(ours[name].shape) for name, array in zip(ours, theirs.values(), strict=True)}
    if settings.head.kind == "crf":  # Bonito's rows go by state and then edge, and ours by edge and then state
        for name in [name for name in weights if name.startswith("head.")]:
            rows = np.arange(len(weights[name])).reshape(4**settings.head.state_length, -1)
            weights[name] = weights[name][rows.T.ravel()]
    return weights
