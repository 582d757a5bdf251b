"""wav2vec 2.0, HuBERT and WavLM, from a `transformers` folder."""

import numpy as np

from wavesmith.console import warn
from wavesmith.importers.source import Importer, Source
from wavesmith.importers.transformers_folder import TransformersFolder, join_attention
from wavesmith.models.store import SavedModel

_ORIGINS = {"wav2vec2": "wav2vec 2.0", "hubert": "HuBERT", "wavlm": "WavLM"}
_WANTED = r"(?:(?:wav2vec2|hubert|wavlm)\.)?((?:feature_extractor|feature_projection|encoder)\..+)"
_NAMES = (
    (r"^feature_extractor\.conv_layers\.(\d+)\.layer_norm", r"stem.convs.\1.norm"),
    (r"^feature_extractor\.conv_layers", "stem.convs"),
    (r"^feature_projection\.layer_norm", "stem.norm"),
    (r"^feature_projection\.projection", "stem.projection"),
    (r"^encoder\.pos_conv_embed\.conv", "stem.positions"),
    (r"parametrizations\.weight\.original0", "weight_g"),
    (r"parametrizations\.weight\.original1", "weight_v"),
    (r"^encoder\.layer_norm", "norm"),
    (r"^encoder\.layers\.0\.attention\.rel_attn_embed", "position_bias.table"),
    (r"^encoder\.", ""),
    (r"\.final_layer_norm", ".feedforward_norm"),
    (r"\.layer_norm", ".attention_norm"),
    (r"q_proj", "query"),
    (r"k_proj", "key"),
    (r"v_proj", "value"),
    (r"out_proj", "output"),
    (r"gru_rel_pos_linear", "gate.linear"),
    (r"gru_rel_pos_const", "gate.scale"),
    (r"feed_forward\.intermediate_dense", "up"),
    (r"feed_forward\.output_dense", "down"),
)
_SUPPORTED = {
    "hidden_act": "gelu",
    "feat_extract_activation": "gelu",
    "conv_pos_batch_norm": False,
    "adapter_attn_dim": None,
    "add_adapter": False,
}
_KEYS = {
    "conv_dim": "conv_channels",
    "conv_kernel": "conv_widths",
    "conv_stride": "conv_strides",
    "conv_bias": "conv_bias",
    "feat_extract_norm": "conv_norm",
    "num_conv_pos_embeddings": "position_width",
    "num_conv_pos_embedding_groups": "position_groups",
    "do_stable_layer_norm": "pre_norm",
    "max_bucket_distance": "position_reach",
    "layer_norm_eps": "epsilon",
}


def recognises(source: Source) -> bool:
    return TransformersFolder.of(source).model_type in tuple(_ORIGINS)


def convert(source: Source) -> SavedModel:
    folder = TransformersFolder.of(source)
    origin = _ORIGINS[str(folder.model_type)]
    source.refuse_config(origin)
    folder.require(_SUPPORTED)
    weights = folder.tensors(_WANTED).renamed(_NAMES)
    join_attention(weights)
    direction = weights["stem.positions.weight_v"]
    length = weights["stem.positions.weight_g"]
    weights["stem.positions.weight"] = direction * length / np.sqrt(np.square(direction).sum((0, 1), keepdims=True))
    del weights["stem.positions.weight_v"], weights["stem.positions.weight_g"]
    if not folder.preprocessor:
        warn(f"{folder.path}: has no preprocessor_config.json, so clips are standardised, as is the default.")
    feedforward, width = weights.shape("layers.0.up.weight", 2)
    encoder = {
        "kind": "wav2vec2",
        "width": width,
        "heads": folder.config.get("num_attention_heads", 12),
        "feedforward": feedforward,
        "layers": folder.config.get("num_hidden_layers", 12),
        "standardise": folder.preprocessor.get("do_normalize", True),
        "projection_norm": "stem.norm.weight" in weights,
        "position_buckets": len(weights.get("position_bias.table.weight", ())),
        **{ours: folder.config[theirs] for theirs, ours in _KEYS.items() if theirs in folder.config},
    }
    return folder.frame_model(origin, {"features": {"kind": "waveform"}, "encoder": encoder}, weights)


IMPORTER = Importer("wav2vec 2.0, HuBERT or WavLM (transformers)", (), recognises, convert)
