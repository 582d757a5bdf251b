"""Whisper's encoder, from a `transformers` folder."""

from wavesmith.importers.source import Importer, Source
from wavesmith.importers.transformers_folder import TransformersFolder, join_attention
from wavesmith.models.store import SavedModel

_NAMES = (
    (r"^conv1", "stem.first"),
    (r"^conv2", "stem.second"),
    (r"^embed_positions\.weight", "stem.positions"),
    (r"^layer_norm", "norm"),
    (r"self_attn_layer_norm", "attention_norm"),
    (r"final_layer_norm", "feedforward_norm"),
    (r"self_attn\.q_proj", "attention.query"),
    (r"self_attn\.k_proj", "attention.key"),
    (r"self_attn\.v_proj", "attention.value"),
    (r"self_attn\.out_proj", "attention.output"),
    (r"fc1", "up"),
    (r"fc2", "down"),
)
_FEATURES = {"kind": "mel", "low_hz": 0.0, "hard_floor": True, "range_db": 80.0, "subtract_mean": 0.0}


def recognises(source: Source) -> bool:
    return TransformersFolder.of(source).model_type == "whisper"


def convert(source: Source) -> SavedModel:
    source.refuse_config("Whisper")
    folder = TransformersFolder.of(source)
    folder.require({"activation_function": "gelu"})
    weights = folder.tensors(r"(?:model\.)?encoder\.(.+)").renamed(_NAMES)
    join_attention(weights)
    width, bands, _ = weights.shape("stem.first.weight", 3)
    encoder = {
        "kind": "whisper",
        "width": width,
        "heads": folder.config.get("encoder_attention_heads", 6),
        "feedforward": len(weights["layers.0.up.weight"]),
        "layers": folder.config.get("encoder_layers", 4),
        "positions": len(weights["stem.positions"]),
    }
    framing = {"window": folder.preprocessor.get("n_fft", 400), "hop": folder.preprocessor.get("hop_length", 160)}
    table = {"features": _FEATURES | framing | {"bands": bands}, "encoder": encoder}
    return folder.frame_model("Whisper's encoder", table, weights)


IMPORTER = Importer("Whisper's encoder (transformers)", (), recognises, convert)
