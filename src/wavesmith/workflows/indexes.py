"""Opening an index's model, and describing an index."""

from pathlib import Path
from typing import Any

from wavesmith.apps.index.snapshot import read_index
from wavesmith.apps.search.encoders import spectrum_model
from wavesmith.apps.search.spectrum import SPECTRUM
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.models.store import CARD, read_card
from wavesmith.output_folders import visible_files
from wavesmith.workflows.load import load


def open_index_model(model: str | Path, device: str) -> LoadedModel:
    """Any MODEL, the built-in one, or an index, for its own copy. The network is loaded when it is first needed."""
    card = Path(model) / "model" / CARD
    if card.is_file() and (own := read_card(card)).task == SPECTRUM:
        return spectrum_model(own.sample_rate)
    if str(model) == SPECTRUM and not (card.is_file() or (Path(model) / CARD).is_file()):
        return spectrum_model(None)
    return load(model, None, device, is_lazy=True)


def describe_index(path: Path) -> dict[str, Any]:
    with read_index(path) as index:
        recordings, seconds, vectors = index.totals()
        return {
            "kind": "index",
            "holds": index.description.holds,
            "model": index.description.model,
            "sample_rate": read_card(index.folder.model / CARD).sample_rate,
            "recordings": recordings,
            "hours": seconds / 3600,
            "vectors": vectors,
            "bytes": sum(file.stat().st_size for file in visible_files(path)),
            "inputs": index.inputs(),
            "warnings": [],
        }
