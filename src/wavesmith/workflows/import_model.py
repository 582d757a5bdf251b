"""`import`: another tool's checkpoint as a model folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from wavesmith.importers.registry import convert
from wavesmith.inference.torch_runtime import load_weights, weights_of
from wavesmith.models.card import read_card
from wavesmith.models.store import CARD
from wavesmith.nn.devices import torch_random_state_kept
from wavesmith.outputs import OutputKind, writing_folder
from wavesmith.workflows.load import fresh_network


def _is_untouched_import(folder: Path) -> bool:
    card = read_card(folder / CARD)
    return bool(card.imported) and not card.figures and not card.export


_IMPORTED = OutputKind("an imported model", _is_untouched_import)


def import_model(source: Path, out: Path, config: Path | None) -> dict[str, Any]:
    with torch_random_state_kept(), writing_folder(out, _IMPORTED) as folder:
        saved = convert(source, config)
        network = fresh_network(saved)
        counters = {name: count for name, count in weights_of(network).items() if "num_batches" in name}
        load_weights(network, replace(saved, weights=saved.weights | counters))
        replace(saved, folder=folder, weights=weights_of(network)).write()
    parameters = sum(parameter.numel() for parameter in network.parameters())
    card = saved.card
    return {"task": card.task, "format": card.imported, "parameters": parameters, "licence": card.licence}
