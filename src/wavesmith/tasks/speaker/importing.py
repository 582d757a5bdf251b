"""Speaker models of other tools, and PaddleSpeech's settings."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import note
from wavesmith.data.cache import digest
from wavesmith.errors import WavesmithError
from wavesmith.files import read_text
from wavesmith.inference.foreign import Checkpoint
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.settings import Table, as_table, check, merge, nest, read_toml
from wavesmith.tasks.base import read_preset
from wavesmith.tasks.speaker.model import preprocessing
from wavesmith.tasks.speaker.settings import SpeakerSettings

_ECAPA_NAMES = (
    (r"^backbone\.", ""),
    (r"\._mean$", ".running_mean"),
    (r"\._variance$", ".running_var"),
    (r"\.(conv|norm)\.(\w+)$", r".\2"),
    (r"^blocks\.0\.", "stem."),
    *((rf"^blocks\.{number}\.", f"blocks.{number - 1}.") for number in (1, 2, 3)),
    (r"\.tdnn1\.", ".before."),
    (r"\.tdnn2\.", ".after."),
    (r"res2net_block\.blocks", "res2.units"),
    (r"se_block\.conv1", "gate.0"),
    (r"se_block\.conv2", "gate.2"),
    (r"^mfa", "aggregate"),
    (r"^asp\.tdnn\.conv", "pool.project"),
    (r"^asp\.tdnn\.norm", "pool.norm"),
    (r"^asp\.conv", "pool.score"),
    (r"^asp_bn", "pool_norm"),
    (r"^fc", "output"),
)
_SPEECHBRAIN_FEATURES = {"taper": "hamming", "edges": "zeros", "scale": "speechbrain", "low_hz": 0.0, "range_db": 80.0}
_PADDLE_KEYS = {
    "augment": "augment.copies",
    "batch_size": "batch.size",
    "chunk_duration": "batch.crop_seconds",
    "n_mels": "features.bands",
    "window_size": "features.window",
    "hop_size": "features.hop",
    "seed": "training.seed",
    "epochs": "budget.epochs",
    "log_interval": "training.log_every",
    "max_lr": "optimiser.rate",
    "step_size": "schedule.half_cycle_steps",
    "margin": "loss.margin",
    "scale": "loss.scale",
}
_PADDLE_MODEL_KEYS = {"attention_channels": "encoder.attention", "lin_neurons": "encoder.embedding"}
# The released GE2E weights, by the digest of their last layer, and a calibration of them: docs/importing.md.
_CALIBRATIONS = {"86d177a60f5cdbae": {"slope": 33.08, "offset": -22.34}}


def convert(checkpoint: Checkpoint) -> SavedModel | None:
    tensors = checkpoint.tensors
    if "lstm.weight_ih_l0" in tensors and "linear.weight" in tensors:
        return _ge2e(checkpoint)
    if any(name.endswith("asp_bn.norm.weight") for name in tensors):
        return _ecapa(checkpoint)
    return None


def _ge2e(checkpoint: Checkpoint) -> SavedModel:
    weights = {name: array for name, array in checkpoint.tensors.items() if not name.startswith("similarity_")}
    embedding, hidden = weights["linear.weight"].shape[0], weights["linear.weight"].shape[1]
    layers = sum(name.startswith("lstm.weight_hh") for name in weights)
    # Both projects share this format. Resemblyzer's windows are 77 frames apart, and the other's 80.
    encoder = {"hidden": hidden, "layers": layers, "embedding": embedding, "window_step": 77}
    changes = {"encoder": encoder, "features": {"bands": weights["lstm.weight_ih_l0"].shape[1]}}
    thresholds = _CALIBRATIONS.get(digest(weights["linear.weight"].tobytes()), {})
    return _saved(checkpoint, "GE2E", merge(read_preset("speaker", "ge2e"), changes), weights, thresholds)


def _ecapa(checkpoint: Checkpoint) -> SavedModel:
    is_paddle = any(name.endswith("._variance") for name in checkpoint.tensors)
    weights = {name: array for name, array in checkpoint.renamed(_ECAPA_NAMES).items() if name != "weight"}
    stem, table = weights["stem.conv.weight"].shape, read_preset("speaker", "ecapa")
    if is_paddle and checkpoint.config:
        table = merge(table, {k: v for k, v in read_config(checkpoint.config).items() if k != "preset"})
    features = {"bands": stem[1], **({"peak_level": True} if is_paddle else _SPEECHBRAIN_FEATURES)}
    encoder = {
        "channels": stem[0],
        "attention": len(weights["pool.project.weight"]),
        "embedding": len(weights["output.weight"]),
    }
    table = merge(table, {"features": features, "encoder": encoder})
    return _saved(checkpoint, f"{'PaddleSpeech' if is_paddle else 'SpeechBrain'} ECAPA-TDNN", table, weights, {})


def _saved(
    checkpoint: Checkpoint, origin: str, table: Table, weights: dict[str, np.ndarray], thresholds: dict[str, float]
) -> SavedModel:
    if checkpoint.config and not origin.startswith("PaddleSpeech"):
        raise WavesmithError(f"--config does not apply to {checkpoint.path}, a {origin} model.")
    settings = check(SpeakerSettings, table, checkpoint.path)
    card = Card(
        task="speaker",
        settings=as_table(settings),
        preprocessing=preprocessing(settings.speech.trim),
        thresholds=thresholds,
        imported=origin,
    )
    size = settings.encoder.outputs
    backend = {"backend.mean": np.zeros(size, np.float32), "backend.projection": np.eye(size, dtype=np.float32)}
    return SavedModel(checkpoint.path, card, {f"encoder.{name}": w for name, w in weights.items()} | backend, {})


def read_config(path: Path) -> Table:
    """Our TOML, or PaddleSpeech's YAML."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return read_toml(path)
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise WavesmithError(f"{path}: is not plain YAML, as PaddleSpeech's settings are: {error}") from error
    if not isinstance(content, dict) or not isinstance(model := content.get("model"), dict):
        raise WavesmithError(f"{path}: is not a PaddleSpeech settings file: it has no `model` table.")
    try:
        flat = _paddle_network(model) | {ours: content[key] for key, ours in _PADDLE_KEYS.items() if key in content}
        if "learning_rate" in content:  # YAML reads 1e-8 as text
            flat["schedule.floor"] = float(content["learning_rate"]) / float(content.get("max_lr", 1e-3))
        if content.get("sr", SAMPLE_RATE) != SAMPLE_RATE:
            raise ValueError(f"sr must be {SAMPLE_RATE}")
    except (ValueError, TypeError, IndexError, ZeroDivisionError) as error:
        raise WavesmithError(f"{path}: {error}.") from error
    if unused := content.keys() - _PADDLE_KEYS.keys() - {"model", "learning_rate", "sr"}:
        note(f"{path}: not used: {', '.join(sorted(map(str, unused)))}")
    return {"preset": "ecapa", **nest(flat)}


def _paddle_network(model: dict[str, Any]) -> dict[str, Any]:
    channels, dilations = model.get("channels", [1024] * 4 + [3072]), model.get("dilations", [1, 2, 3, 4, 1])
    if channels != [channels[0]] * 4 + [3 * channels[0]]:
        raise ValueError("model.channels must be four equal widths, then three times that")
    if model.get("kernel_sizes", [5, 3, 3, 3, 1]) != [5, 3, 3, 3, 1] or len(dilations) != 5 or dilations[0] != 1:
        raise ValueError("model.kernel_sizes must be [5, 3, 3, 3, 1], with five dilations of which the first is 1")
    named = {ours: model[key] for key, ours in _PADDLE_MODEL_KEYS.items() if key in model}
    return {"encoder.channels": channels[0], "encoder.dilations": dilations[1:4], **named}
