"""The MODEL folder: model.json, with model.safetensors or, once exported, model.onnx."""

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
GRAPH, _CARD, _TENSORS, _EXPORTED_EXTRAS = "model.onnx", "model.json", "model.safetensors", "evaluation.safetensors"
_EXTRA = "extra."


class Card(BaseModel):
    """model.json: what a model is, and what is known of it."""

    format: int = MODEL_FORMAT
    task: str
    settings: dict[str, Any]
    labels: list[str] = []
    """The training classes, in order."""
    preprocessing: dict[str, Any]
    thresholds: dict[str, float] = {}
    figures: dict[str, Any] = {}
    """Measured on validation data."""
    seen_speakers: dict[str, list[str]] = {}
    """The speakers in `training` and in `validation`, those of any --init model included."""
    imported: str | None = None
    """The format that these weights came in, if another tool trained them."""
    export: dict[str, Any] | None = None
    """How an exported graph compared with its source."""


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    card: Card
    weights: dict[str, np.ndarray]
    extras: dict[str, np.ndarray]
    """Arrays that are not part of the network."""
    graph: bytes = b""
    """An exported model has this in place of weights."""

    @property
    def fingerprint(self) -> str:
        return digest(self.graph or safetensors.numpy.save(self.weights))

    def write(self) -> None:
        tensors = self.weights | {_EXTRA + name: array for name, array in self.extras.items()}
        content = safetensors.numpy.save({name: array.copy(order="C") for name, array in tensors.items()})
        write_bytes(self.folder / (_EXPORTED_EXTRAS if self.graph else _TENSORS), content)
        if self.graph:
            write_bytes(self.folder / GRAPH, self.graph)
        write_json(self.folder / _CARD, self.card.model_dump())


def read_card(folder: Path) -> Card:
    content = read_json(folder / _CARD)
    if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > MODEL_FORMAT:
        raise WavesmithError(f"{folder}: was made by a newer Wavesmith. Upgrade to open it.")
    try:
        return Card.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise WavesmithError(f"{folder / _CARD}: is not a model description: {fault['loc']}: {fault['msg']}.") from None


def read_model(path: str | Path) -> SavedModel:
    """Open a model folder, an exported folder, or the best model of a run."""
    folder = _find(Path(path))
    card = read_card(folder)
    file = folder / (GRAPH if card.export else _TENSORS)
    try:
        graph = file.read_bytes() if card.export else b""
        if card.export and not graph:
            raise OSError("it is empty")
        file = folder / _EXPORTED_EXTRAS if card.export else file
        # A deployment needs only the graph and its description.
        tensors = safetensors.numpy.load_file(file) if file.exists() or not graph else {}
    except (SafetensorError, OSError) as error:
        raise WavesmithError(f"{file}: is missing or damaged: {error}.") from error
    weights = {name: array for name, array in tensors.items() if not name.startswith(_EXTRA)}
    extras = {name.removeprefix(_EXTRA): array for name, array in tensors.items() if name.startswith(_EXTRA)}
    return SavedModel(folder, card, weights, extras, graph)


def _find(path: Path) -> Path:
    for folder in (path, path / "model"):
        if (folder / _CARD).is_file():
            return folder
    if (path / "run.json").is_file():
        raise WavesmithError(f"{path}: this run has no model until its first validation. Let it train, or resume it.")
    raise WavesmithError(f"{path}: is not a run or model folder: it holds no {_CARD}.")
