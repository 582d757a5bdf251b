"""The MODEL folder: model.json, with model.safetensors or, once exported, model.onnx."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from wavesmith.console import warn
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError
from wavesmith.files import write_bytes, write_json
from wavesmith.models.card import Card, read_card

CARD = "model.json"
GRAPH = "model.onnx"
TRUNK = "efficientat_trunk"
"""Among the extras of an imported EfficientAT: the graph of its first layers, which an index uses."""
_TENSORS = "model.safetensors"
_EXPORTED_EXTRAS = "evaluation.safetensors"
_NEXT_CARD = ".model.next.json"
_EXTRA = "extra."
_READ_ATTEMPTS = 3
_NAMES = "`wavesmith models` lists the released models' names, and `wavesmith import` opens other tools' files."


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    card: Card
    weights: dict[str, np.ndarray]
    extras: dict[str, np.ndarray]
    """Arrays that are not part of the network."""
    graph: bytes = b""
    """An exported model has this in place of weights."""

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.graph or safetensors.numpy.save(self.weights))

    def write(self) -> None:
        """Two files cannot be replaced at once, so the new card waits beside the old while the weights change."""
        tensors = self.weights | {_EXTRA + name: array for name, array in self.extras.items()}
        content = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in tensors.items()})
        card = self.card.model_copy(update={"weights_digest": digest(self.graph or content)})
        write_json(self.folder / _NEXT_CARD, card.model_dump())
        write_bytes(self.folder / (_EXPORTED_EXTRAS if self.graph else _TENSORS), content)
        if self.graph:
            write_bytes(self.folder / GRAPH, self.graph)
        (self.folder / _NEXT_CARD).replace(self.folder / CARD)


def read_model(path: str | Path) -> SavedModel:
    """Open a model folder, an exported folder, or the best model of a run."""
    folder = find_model(Path(path))
    card, content = _card_and_weights(folder)
    file = folder / (_EXPORTED_EXTRAS if card.export else _TENSORS)
    try:
        if not card.export:
            tensors = safetensors.numpy.load(content)
        else:  # a deployment needs only the graph and its description
            tensors = safetensors.numpy.load_file(file) if file.exists() else {}
    except (SafetensorError, OSError) as error:
        raise WavesmithError(f"{file}: is missing or damaged: {error}.") from error
    weights = {name: array for name, array in tensors.items() if not name.startswith(_EXTRA)}
    extras = {name.removeprefix(_EXTRA): array for name, array in tensors.items() if name.startswith(_EXTRA)}
    return SavedModel(folder, card, weights, extras, content if card.export else b"")


def find_model(path: Path) -> Path:
    for folder in (path, path / "model"):
        if (folder / CARD).is_file():
            return folder
    if (path / "run.json").is_file():
        raise WavesmithError(f"{path}: this run has no model until its first validation. Let it train, or resume it.")
    raise WavesmithError(f"{path}: is not a run or model folder: it holds no {CARD}. {_NAMES}")


def _card_and_weights(folder: Path) -> tuple[Card, bytes]:
    """The two that belong together, even while they are being replaced, or if that was cut short."""
    for _ in range(_READ_ATTEMPTS):
        card = read_card(folder / CARD)
        file = folder / (GRAPH if card.export else _TENSORS)
        try:
            content = file.read_bytes()
        except OSError as error:
            raise WavesmithError(f"{file}: is missing or damaged: {error.strerror}.") from error
        if not content:
            raise WavesmithError(f"{file}: is missing or damaged: it is empty.")
        found = digest(content)
        for name in (_NEXT_CARD, CARD):
            with suppress(WavesmithError):
                newer = read_card(folder / name)
                if newer.weights_digest == found:
                    return newer, content
        if card.weights_digest is None:
            return card, content
    warn(f"{file}: is not the file that {CARD} was written for, so its thresholds and figures may not hold.")
    return card, content
