"""CED, from a folder as its publisher's hub repositories have it."""

import numpy as np

from wavesmith.errors import WavesmithError
from wavesmith.importers.source import Importer, Source
from wavesmith.importers.transformers_folder import TransformersFolder
from wavesmith.models.store import SavedModel

_WANTED = r"(?:encoder\.)?((?:init_bn\.(?!num_batches)|patch_embed\.|blocks\.|norm\.|\w+_pos_embed).*)"
_NAMES = (
    (r"^patch_embed\.proj", "stem.patches"),
    (r"^blocks\.", "layers."),
    (r"norm1", "attention_norm"),
    (r"norm2", "feedforward_norm"),
    (r"attn\.qkv", "attention.query_key_value"),
    (r"attn\.proj", "attention.output"),
    (r"mlp\.fc1", "up"),
    (r"mlp\.fc2", "down"),
)
_HEAD_SIZE = 64
_BATCH_NORM_EPSILON = 1e-5
_LAYER_NORM_EPSILON = 1e-6
_RANGE_DB = 120


def recognises(source: Source) -> bool:
    return TransformersFolder.of(source).model_type == "ced"


def convert(source: Source) -> SavedModel:
    source.refuse_config("CED")
    folder = TransformersFolder.of(source)
    config = folder.config
    window = config.get("n_fft", 512)
    folder.require({"qkv_bias": True, "center": True, "win_size": window})
    if config.get("pooling") == "token":
        raise WavesmithError(f"{folder.path}: has a class token, which no released CED has. It is not supported.")
    weights = folder.tensors(_WANTED).renamed(_NAMES)
    width, _, patch, _ = weights.shape("stem.patches.weight", 4)
    weights["stem.patches.weight"] = weights["stem.patches.weight"].swapaxes(2, 3)
    used = [f"init_bn.{name}" for name in ("weight", "bias", "running_mean", "running_var")]
    used += ["time_pos_embed", "freq_pos_embed"]
    gain, bias, mean, variance, by_time, by_band = (weights[name] for name in used)
    try:
        weights["stem.band_scale"] = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
        weights["stem.band_offset"] = bias - mean * weights["stem.band_scale"]
        weights["stem.positions"] = (by_time + by_band)[0].transpose(2, 1, 0)
    except ValueError as error:
        raise WavesmithError(f"{folder.path}: the shapes of its first layers do not fit each other.") from error
    for name in used:
        del weights[name]
    features = {
        "kind": "mel",
        "bands": len(gain),
        "window": window,
        "hop": config.get("hop_size", 160),
        "low_hz": config.get("f_min", 0),
        "high_hz": config.get("f_max") or 8000,
        "scale": "htk",
        "hard_floor": True,
        "range_db": _RANGE_DB,
        "subtract_mean": 0.0,
    }
    encoder = {
        "kind": "ced",
        "width": width,
        "heads": config.get("num_heads", width // _HEAD_SIZE),
        "feedforward": len(weights["layers.0.up.weight"]),
        "layers": config.get("depth", 12),
        "epsilon": _LAYER_NORM_EPSILON,
        "patch": patch,
        "time_stride": config.get("patch_stride", patch),
        "band_stride": config.get("patch_stride", patch),
        "positions": len(weights["stem.positions"]),
    }
    return folder.frame_model("CED", {"features": features, "encoder": encoder}, weights)


IMPORTER = Importer("CED (transformers)", (), recognises, convert)
