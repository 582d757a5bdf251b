"""The MODEL folder: model.safetensors and model.json."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from wavesmith.data.cache import digest
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, write_bytes, write_json

MODEL_FORMAT = 1
_CARD, _TENSORS = "model.json", "model.safetensors"
_EXTRA = "extra."


class Card(BaseModel):
    """model.json: what a model is, and what is known of it."""

    format: int = MODEL_FORMAT
    task: str
    settings: dict[str, Any]
    labels: list[str]
    """The training classes, in order."""
    preprocessing: dict[str, float]
    thresholds: dict[str, float]
    figures: dict[str, Any]
    """Measured on validation data."""
    seen_speakers: dict[str, list[str]]
    """The speakers in `training` and in `validation`, those of any --init model included."""


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    card: Card
    weights: dict[str, np.ndarray]
    extras: dict[str, np.ndarray]
    """Arrays that are not part of the network."""

    @property
    def fingerprint(self) -> str:
        return digest(safetensors.numpy.save(self.weights))

    def write(self) -> None:
        tensors = self.weights | {_EXTRA + name: array for name, array in self.extras.items()}
        write_bytes(self.folder / _TENSORS, safetensors.numpy.save({k: v.copy(order="C") for k, v in tensors.items()}))
        write_json(self.folder / _CARD, self.card.model_dump())


def read_model(path: str | Path) -> SavedModel:
    """Open a model folder, or the best model of a run."""
    folder = _find(Path(path))
    content = read_json(folder / _CARD)
    if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > MODEL_FORMAT:
        raise WavesmithError(f"{folder}: was made by a newer Wavesmith. Upgrade to open it.")
    try:
        card = Card.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise WavesmithError(f"{folder / _CARD}: is not a model description: {fault['loc']}: {fault['msg']}.") from None
    try:
        tensors = safetensors.numpy.load_file(folder / _TENSORS)
    except (SafetensorError, OSError) as error:
        raise WavesmithError(f"{folder / _TENSORS}: is missing or damaged: {error}.") from error
    weights = {name: array for name, array in tensors.items() if not name.startswith(_EXTRA)}
    extras = {name.removeprefix(_EXTRA): array for name, array in tensors.items() if name.startswith(_EXTRA)}
    return SavedModel(folder, card, weights, extras)


def _find(path: Path) -> Path:
    for folder in (path, path / "model"):
        if (folder / _CARD).is_file():
            return folder
    if (path / "run.json").is_file():
        raise WavesmithError(f"{path}: this run has no model until its first validation. Let it train, or resume it.")
    raise WavesmithError(f"{path}: is not a run or model folder: it holds no {_CARD}.")
