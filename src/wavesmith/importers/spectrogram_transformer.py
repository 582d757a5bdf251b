"""The Audio Spectrogram Transformer, from a `transformers` folder."""

import numpy as np

from wavesmith.errors import WavesmithError
from wavesmith.importers.source import Importer, Source
from wavesmith.importers.transformers_folder import TransformersFolder, join_attention
from wavesmith.models.store import SavedModel

_WANTED = r"(?:audio_spectrogram_transformer\.)?((?:embeddings|encoder|layers|layernorm)\..+)"
# `transformers` has had two sets of names for these layers.
_NAMES = (
    (r"^embeddings\.patch_embeddings\.projection", "stem.patches"),
    (r"^encoder\.layer\.", "layers."),
    (r"^layernorm", "norm"),
    (r"layernorm_before", "attention_norm"),
    (r"layernorm_after", "feedforward_norm"),
    (r"attention\.attention\.", "attention."),
    (r"q_proj", "query"),
    (r"k_proj", "key"),
    (r"v_proj", "value"),
    (r"attention\.(output\.dense|o_proj)", "attention.output"),
    (r"intermediate\.dense|mlp\.fc1", "up"),
    (r"output\.dense|mlp\.fc2", "down"),
)
_AUDIOSET_MEAN = -4.2677393
_AUDIOSET_DEVIATION = 4.5689974


def recognises(source: Source) -> bool:
    return TransformersFolder.of(source).model_type == "audio-spectrogram-transformer"


def convert(source: Source) -> SavedModel:
    source.refuse_config("AST")
    folder = TransformersFolder.of(source)
    config = folder.config
    folder.require({"hidden_act": "gelu", "qkv_bias": True})
    weights = folder.tensors(_WANTED).renamed(_NAMES)
    join_attention(weights)
    width, _, patch, _ = weights.shape("stem.patches.weight", 4)
    bands = config.get("num_mel_bins", 128)
    band_stride = config.get("frequency_stride", 10)
    names = [f"embeddings.{name}" for name in ("cls_token", "distillation_token", "position_embeddings")]
    try:
        *summary, positions = (weights[name].reshape(-1, width) for name in names)
        rows = (bands - patch) // band_stride + 1
        weights["stem.summary"] = np.concatenate(summary) + positions[:2]
        weights["stem.positions"] = positions[2:].reshape(rows, -1, width).swapaxes(0, 1)
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise WavesmithError(f"{folder.path}: its table of positions does not fit its config.json.") from error
    for name in names:
        del weights[name]
    weights["stem.patches.weight"] = weights["stem.patches.weight"].swapaxes(2, 3)
    features = {"kind": "kaldi_fbank", "bands": bands, "taper": "hann", "subtract_mean": 0.0}
    if folder.preprocessor.get("do_normalize", True):
        features["mean"] = folder.preprocessor.get("mean", _AUDIOSET_MEAN)
        features["deviation"] = 2 * folder.preprocessor.get("std", _AUDIOSET_DEVIATION)
    encoder = {
        "kind": "ast",
        "width": width,
        "heads": config.get("num_attention_heads", 12),
        "feedforward": len(weights["layers.0.up.weight"]),
        "layers": config.get("num_hidden_layers", 12),
        "epsilon": config.get("layer_norm_eps", 1e-12),
        "patch": patch,
        "time_stride": config.get("time_stride", 10),
        "band_stride": band_stride,
        "positions": len(weights["stem.positions"]),
    }
    return folder.frame_model("AST", {"features": features, "encoder": encoder}, weights)


IMPORTER = Importer("the Audio Spectrogram Transformer (transformers)", (), recognises, convert)
