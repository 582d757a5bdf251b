"""The deployable network of a user's own task."""

from torch import Tensor, nn

from wavesmith import plugins
from wavesmith.models.store import SavedModel
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings


class CustomNetwork(ClipNetwork):
    def __init__(self, settings: ClipNetworkSettings, task: str) -> None:
        super().__init__(settings)
        self.head = nn.Linear(self.size, plugins.TASKS[task].outputs)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.head(self.embed(waveforms, lengths))


def build_custom(saved: SavedModel) -> CustomNetwork:
    return CustomNetwork(saved.card.tables(ClipNetworkSettings, saved.folder), saved.card.task)
