"""PASE's JSON settings files as ours."""

from pathlib import Path
from typing import Any

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_json, read_text
from wavesmith.settings import Table, Whole, read_toml

_KINDS = {"lps": "spectrum", "fbank": "filter_bank", "gtn": "gammatone", "mfcc": "mfcc", "prosody": "prosody"}
_KINDS |= {"chunk": "waveform", "cchunk": "waveform", "mi": "local", "cmi": "global", "spc": "order"}
_LOSSES = {"MSELoss": "mse", "L1Loss": "l1", "SmoothL1Loss": "smooth_l1"}
_WORKER_KEYS = {"loss_weight": "weight", "hidden_size": "hidden", "hidden_layers": "layers", "dropout": "dropout"}
_WORKER_KEYS |= {"dropout_time": "time_dropout", "context": "context", "augment": "both_ways"}
_ENCODER_KEYS = {"kwidths": "widths", "strides": "strides", "fmaps": "channels", "emb_dim": "size"}
_ENCODER_KEYS |= {"rnn_dim": "recurrent_size", "rnn_layers": "recurrent_layers"}
_FILTERS = {"reverb": "reverb", "bandrop": "band_drop", "downsample": "narrowband"}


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
    kind = _KINDS.get(entry["name"].partition("_")[0])
    if kind is None:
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
    transform = entry.get("transform") or {}
    outputs = entry["num_outputs"]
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
    sources = table["noise"].get("sources")
    if isinstance(sources, str):
        table["noise"]["sources"] = [sources]
    folders = content.get("overlap_dir")
    if isinstance(folders, list):
        if len(folders) != 1:
            raise ValueError("overlap_dir must name one folder; list the files of several in overlap_list")
        content = content | {"overlap_dir": folders[0]}
    listed = {"overlap_list": "source", "overlap_dir": "root"} if content.get("overlap_list") else {}
    table["overlap"] |= _renamed(content, listed or {"overlap_dir": "source"})
    return {name: distortion if distortion["chance"] else {} for name, distortion in table.items()}
