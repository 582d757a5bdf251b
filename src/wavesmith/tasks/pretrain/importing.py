"""PASE's JSON settings files, and its encoder checkpoints."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_json, read_text
from wavesmith.inference.foreign import Checkpoint
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.nn.pase import PaseSettings
from wavesmith.settings import Table, Whole, as_table, check, merge, read_toml
from wavesmith.tasks.base import read_preset
from wavesmith.tasks.pretrain.settings import PretrainSettings

_KINDS = {"lps": "spectrum", "fbank": "filter_bank", "gtn": "gammatone", "mfcc": "mfcc", "prosody": "prosody"}
_KINDS |= {"chunk": "waveform", "cchunk": "waveform", "mi": "local", "cmi": "global", "spc": "order"}
_LOSSES = {"MSELoss": "mse", "L1Loss": "l1", "SmoothL1Loss": "smooth_l1"}
_WORKER_KEYS = {"loss_weight": "weight", "hidden_size": "hidden", "hidden_layers": "layers", "dropout": "dropout"}
_WORKER_KEYS |= {"dropout_time": "time_dropout", "context": "context", "augment": "both_ways"}
_ENCODER_KEYS = {"kwidths": "widths", "strides": "strides", "fmaps": "channels", "emb_dim": "size"}
_ENCODER_KEYS |= {"rnn_dim": "recurrent_size", "rnn_layers": "recurrent_layers"}
_FILTERS = {"reverb": "reverb", "bandrop": "band_drop", "downsample": "narrowband"}
_NAMES = (
    (r"^blocks\.0\.conv\.(low|band)_hz_", r"blocks.0.conv.\1"),
    (r"^denseskips", "skips"),
    (r"^rnn\.layers\.(\d+)\.linear", r"recurrent.\1.gates"),
    (r"^rnn\.(\w+)_l(\d+)_reverse", r"recurrent.\2.backwards.\1_l0"),
    (r"^rnn\.(\w+)_l(\d+)", r"recurrent.\2.forwards.\1_l0"),
    (r"^W\.", "project."),
    (r"^norm_out", "norm"),
    (r"^", "encoder."),
)


def read_config(path: Path) -> Table:
    """Our TOML, or one of PASE's four kinds of JSON, known by its keys."""
    if not read_text(path).lstrip().startswith("{"):
        ours = read_toml(path)
        workers = ours.get("workers")
        # A file that describes each of its workers in full lists all that are wanted.
        is_whole = isinstance(workers, dict) and all(isinstance(w, dict) and "kind" in w for w in workers.values())
        return ours | ({"workers": Whole(ours["workers"])} if is_whole else {})
    content = read_json(path)
    try:
        if content.keys() & {"regr", "cls"}:
            entries = [*content.get("regr", []), *content.get("cls", [])]
            table: Table = {"workers": Whole({entry["name"]: _worker(entry, path) for entry in entries})}
        elif content.keys() & {*_ENCODER_KEYS, "denseskips", "rnn_pool"}:
            table = {"features": {"kind": "waveform"}, "encoder": Whole(_encoder(content, path))}
        elif "dnn_lay" in content:
            table = {"attention": _attention(content)}
        elif any(key.endswith(("_p", "_dir", "_factors", "_irfiles", "_range")) for key in content):
            table = {"distortions": Whole(_distortions(content))}
        else:
            raise WavesmithError(f"{path}: is not PASE's frontend, worker, attention or distortion JSON.")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise WavesmithError(f"{path}: an entry is missing or of the wrong form: {error}.") from error
    return table | {"preset": "pase+"}


def _renamed(content: Table, names: dict[str, str]) -> Table:
    return {ours: content[theirs] for theirs, ours in names.items() if content.get(theirs) is not None}


def _encoder(content: Table, path: Path) -> Table:
    usual = {"sincnet": True, "norm_type": "bnorm", "pad_mode": "reflect", "densemerge": "sum", "sr": SAMPLE_RATE}
    known = {*_ENCODER_KEYS, "rnn_pool", "rnn_type", "denseskips", "norm_out", "name"}
    if odd := [key for key, value in content.items() if key not in known and value != usual.get(key, value and None)]:
        raise WavesmithError(f"{path}: this encoder's {some_of(odd)} cannot be built here.")
    table = {"kind": "pase", "widths": [251, 10, 5, 5, 5, 5, 5, 5], **_renamed(content, _ENCODER_KEYS)}
    cell = content.get("rnn_type", "qrnn").lower() if content.get("rnn_pool") else "none"
    flags = {"skips": content.get("denseskips", False), "normalise": content.get("norm_out", False)}
    return table | {"recurrent": cell} | flags


def _worker(entry: Table, path: Path) -> Table:
    if (kind := _KINDS.get(entry["name"].partition("_")[0])) is None:
        raise WavesmithError(f"{path}: has the worker {entry['name']}, which is none of {', '.join(_KINDS)}.")
    table = {"kind": kind, **_renamed(entry, _WORKER_KEYS)}
    if kind in ("local", "global"):
        return table
    table.pop("both_ways", None)
    if kind == "order":
        return table
    table["loss"] = _LOSSES[entry.get("loss", "MSELoss")]
    if kind == "waveform":
        return table | _renamed(entry, {"fmaps": "channels", "strides": "strides", "kwidths": "widths"})
    transform, outputs = entry.get("transform") or {}, entry["num_outputs"]
    window = transform.get("win", 320 if kind == "prosody" else 400)
    fft = max(window, transform.get("n_fft", {"spectrum": 2048, "filter_bank": 512}.get(kind, 0)))
    # Files from before the deltas do not mention them, so the count of outputs decides.
    has_deltas = outputs % 3 == 0 and outputs != transform.get("order")
    deltas = transform.get("der_order", 2 if has_deltas else 0)
    table |= {"window": window, "fft": fft, "deltas": deltas, "frames": entry.get("r") or 1}
    return table if kind in ("spectrum", "prosody") else table | {"bands": outputs // (1 + deltas)}


def _attention(content: Table) -> Table:
    def first(key: str, default: str) -> str:
        return str(content.get(key, default)).split(",")[0].strip().lower()

    def norm(suffix: str) -> str:
        kinds = {"layer": f"dnn_use_laynorm{suffix}", "batch": f"dnn_use_batchnorm{suffix}"}
        return next((kind for kind, key in kinds.items() if first(key, "") == "true"), "none")

    table = {"keep": 40, "hidden": [int(size) for size in str(content["dnn_lay"]).split(",")]}
    table |= {"dropout": float(first("dnn_drop", "0")), "activation": first("dnn_act", "relu")}
    return table | {"norm": norm(""), "input_norm": norm("_inp")}


def _distortions(content: Table) -> Table:
    """A distortion is on, by default half the time, once its data or factors are given."""

    def entry(name: str, needs: str, keys: dict[str, str]) -> Table:
        given = content.get(f"{name}_{needs}")
        table = _renamed(content, {f"{name}_{theirs}": ours for theirs, ours in keys.items()})
        return table | {"chance": content.get(f"{name}_p", 0.5 if given else 0)}

    table: dict[str, Any] = {
        "noise": entry("noises", "dir", {"dir": "sources", "snrs": "snr_db"}),
        "overlap": entry("overlap", "dir", {"snrs": "snr_db", "reverb": "reverb"}),
        "speed": entry("speed", "range", {"range": "range"}),
        "resample": entry("resample", "factors", {"factors": "factors"}),
        "clip": entry("clip", "factors", {"factors": "factors"}),
        "chop": entry("chop", "factors", {"factors": "seconds"}) | _renamed(content, {"max_chops": "most"}),
        "codec": {"chance": content.get("codec2_p", 0.3)},
    }
    for theirs, ours in _FILTERS.items():
        table[ours] = entry(theirs, "data_root", {"data_root": "folder", "irfiles": "files"})
    if isinstance(sources := table["noise"].get("sources"), str):
        table["noise"]["sources"] = [sources]
    listed = {"overlap_list": "source", "overlap_dir": "root"} if content.get("overlap_list") else {}
    table["overlap"] |= _renamed(content, listed or {"overlap_dir": "source"})
    return {name: own if own["chance"] else {} for name, own in table.items()}


def convert(checkpoint: Checkpoint) -> SavedModel | None:
    if "blocks.0.conv.low_hz_" not in checkpoint.tensors:
        return None
    weights = checkpoint.renamed(_NAMES)
    for name, array in weights.items():
        if name.endswith(("conv.low", "conv.band")):
            weights[name] = array.ravel()
        elif name.endswith("gates.weight"):
            weights[name] = array[:, :, None]
    if checkpoint.config and "encoder" not in (given := read_config(checkpoint.config)):
        raise WavesmithError(f"{checkpoint.config}: is not PASE's frontend JSON.")
    encoder = given["encoder"] if checkpoint.config else _encoder_of(weights, checkpoint.path)
    hop = math.prod(encoder.get("strides", PaseSettings().strides))
    changes = {"encoder": Whole(encoder), "workers": {"cchunk": {"weight": float(hop == 160)}}}
    settings = check(PretrainSettings, merge(read_preset("pretrain", "pase+"), changes), checkpoint.path)
    preprocessing = {"sample_rate": SAMPLE_RATE, "samples_a_frame": settings.samples_a_frame}
    card = Card(task="pretrain", settings=as_table(settings), preprocessing=preprocessing, imported="PASE")
    return SavedModel(checkpoint.path, card, weights, {})


def _encoder_of(weights: dict[str, np.ndarray], path: Path) -> Table:
    """Strides and the first block's width are not in the weights, so they are taken to be the published ones."""
    published, blocks = PaseSettings(), sum(name.endswith(".act.weight") for name in weights)
    if blocks != len(published.widths):
        raise WavesmithError(f"{path}: has {blocks} blocks, not the published 8. Give its frontend JSON with --config.")
    size, inputs, _ = weights["encoder.project.weight"].shape
    gates = weights.get("encoder.recurrent.0.forwards.weight_hh_l0")
    layers = len({name.split(".")[2] for name in weights if ".recurrent." in name})
    cell = "none" if not layers else "qrnn" if gates is None else "lstm" if len(gates) == 2 * inputs else "gru"
    widths = [weights[f"encoder.blocks.{block}.conv.weight"].shape[2] for block in range(1, blocks)]
    return {
        "kind": "pase",
        "widths": [published.widths[0], *widths],
        "channels": [len(weights[f"encoder.blocks.{block}.norm.weight"]) for block in range(blocks)],
        "size": size,
        "skips": "encoder.skips.0.weight" in weights,
        "normalise": "encoder.norm.running_mean" in weights,
        "recurrent": cell,
    } | ({"recurrent_size": inputs, "recurrent_layers": layers} if layers else {})
