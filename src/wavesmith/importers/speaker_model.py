"""What the importers of speaker models share."""

from pathlib import Path

import numpy as np

from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.settings import Table, as_table, check
from wavesmith.tasks.speaker.embedding import preprocessing
from wavesmith.tasks.speaker.settings import SpeakerSettings


def speaker_model(
    path: Path,
    origin: str,
    table: Table,
    weights: dict[str, np.ndarray],
    size: int,
    thresholds: dict[str, float],
    licence: str | None = None,
) -> SavedModel:
    """With a back end that changes nothing. `size` is that of the embedding."""
    settings = check(SpeakerSettings, table, path)
    card = Card(
        task="speaker",
        settings=as_table(settings),
        preprocessing=preprocessing(settings.speech.trim, settings.features.rate),
        thresholds=thresholds,
        imported=origin,
        licence=licence,
    )
    backend = {"backend.mean": np.zeros(size, np.float32), "backend.projection": np.eye(size, dtype=np.float32)}
    return SavedModel(path, card, weights | backend, {})
