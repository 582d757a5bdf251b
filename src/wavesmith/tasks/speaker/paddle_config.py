"""PaddleSpeech's settings file as ours."""

from pathlib import Path
from typing import Any

import yaml

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.files import read_text
from wavesmith.settings import Table, nest, read_toml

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
        if "step_size" in content:
            flat["schedule.divide_among_processes"] = True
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
    channels = model.get("channels", [1024] * 4 + [3072])
    dilations = model.get("dilations", [1, 2, 3, 4, 1])
    if channels != [channels[0]] * 4 + [3 * channels[0]]:
        raise ValueError("model.channels must be four equal widths, then three times that")
    if model.get("kernel_sizes", [5, 3, 3, 3, 1]) != [5, 3, 3, 3, 1] or len(dilations) != 5 or dilations[0] != 1:
        raise ValueError("model.kernel_sizes must be [5, 3, 3, 3, 1], with five dilations of which the first is 1")
    named = {ours: model[key] for key, ours in _PADDLE_MODEL_KEYS.items() if key in model}
    return {"encoder.channels": channels[0], "encoder.dilations": dilations[1:4], **named}
