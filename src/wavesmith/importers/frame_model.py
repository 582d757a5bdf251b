"""What the importers of frame encoders share."""

from pathlib import Path

import numpy as np

from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.settings import Table, as_table, check


def frame_model(
    path: Path, origin: str, table: Table, weights: dict[str, np.ndarray], licence: str | None
) -> SavedModel:
    """A model that gives frame features, as a pretrained one does."""
    settings = check(FrameNetworkSettings, table, path)
    card = Card(
        task="pretrain",
        settings=as_table(settings),
        preprocessing={"sample_rate": settings.features.rate, "samples_a_frame": settings.samples_a_frame},
        imported=origin,
        licence=licence,
    )
    return SavedModel(path, card, weights, {})
