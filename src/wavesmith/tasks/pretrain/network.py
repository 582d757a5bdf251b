"""The deployable network: a front end and an encoder."""

from wavesmith.models.store import SavedModel
from wavesmith.nn.networks import FrameNetwork, FrameNetworkSettings


def build(saved: SavedModel) -> FrameNetwork:
    return FrameNetwork(saved.card.tables(FrameNetworkSettings, saved.folder))
