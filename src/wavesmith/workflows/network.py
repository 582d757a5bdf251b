"""A saved model's network, before its weights are loaded."""

from torch import nn

from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import size_limited, torch_random_state_kept
from wavesmith.tasks.registry import find_task


def fresh_network(saved: SavedModel) -> nn.Module:
    with size_limited(saved.folder), torch_random_state_kept():
        return find_task(saved.card.task).network(saved)
