"""`import`: another tool's checkpoint as a model folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.importers.registry import convert
from wavesmith.importers.transformers_folder import readme_licence
from wavesmith.inference.torch_runtime import load_weights, weights_of
from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import torch_random_state_kept
from wavesmith.output_folders import writing_folder
from wavesmith.released.hub import HubModel, download, hub_model
from wavesmith.workflows.network import fresh_network


class ImportResult(TypedDict):
    task: str
    format: str | None
    """Whose files they were, and for a download its repository and revision."""
    parameters: int
    """The number that can be trained: 0 for an ONNX file."""
    licence: str | None
    """That of the weights, where it is known."""


def import_model(source: Path, out: Path, config: Path | None) -> ImportResult:
    if on_hub := hub_model(source):
        return import_from_hub(on_hub, out, config)
    return _write(lambda: convert(source, config), out)


def import_from_hub(model: HubModel, out: Path, config: Path | None) -> ImportResult:
    return _write(lambda: _fetch_and_convert(model, config), out)


def _fetch_and_convert(model: HubModel, config: Path | None) -> SavedModel:
    note(f"Fetching {model}" + (f", under the licence {model.known.licence}" if model.known else ""))
    snapshot = download(model)
    try:
        saved = convert(snapshot, config)
    except WavesmithError as error:
        remedy = f"If its download is damaged, remove {snapshot.parents[1]} and run the same command again."
        raise WavesmithError(f"{model}: {error}\n{remedy}") from error
    origin = f"{saved.card.imported} from {model}@{snapshot.name}"
    licence = model.known.licence if model.known else saved.card.licence or readme_licence(snapshot)
    return replace(saved, card=saved.card.model_copy(update={"imported": origin, "licence": licence}))


def _write(read: Callable[[], SavedModel], out: Path) -> ImportResult:
    with torch_random_state_kept(), writing_folder(out, "import") as folder:
        saved = read()
        network = fresh_network(saved)
        counters = {name: count for name, count in weights_of(network).items() if "num_batches" in name}
        load_weights(network, replace(saved, weights=saved.weights | counters))
        replace(saved, folder=folder, weights=weights_of(network)).write()
    parameters = sum(parameter.numel() for parameter in network.parameters())
    card = saved.card
    return {"task": card.task, "format": card.imported, "parameters": parameters, "licence": card.licence}
