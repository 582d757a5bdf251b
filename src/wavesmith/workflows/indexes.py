"""Opening an index and its model."""

from pathlib import Path

from wavesmith.apps.search.spectrum import SPECTRUM, spectrum_model
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.models.store import CARD, read_card
from wavesmith.workflows.load import load


def open_index_model(model: str | Path, device: str) -> LoadedModel:
    """Any MODEL, the built-in one, or an index, for its own copy. The network is loaded when it is first needed."""
    card = Path(model) / "model" / CARD
    if card.is_file() and (own := read_card(card)).task == SPECTRUM:
        return spectrum_model(own.sample_rate)
    if str(model) == SPECTRUM and not (card.is_file() or (Path(model) / CARD).is_file()):
        return spectrum_model(None)
    return load(model, None, device, is_lazy=True)
