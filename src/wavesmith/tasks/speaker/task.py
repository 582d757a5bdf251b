"""The speaker task, as the API sees it."""

from wavesmith.inference.saved_model import SavedModel
from wavesmith.inference.torch_runtime import TorchRuntime, load_weights
from wavesmith.nn.devices import pick_device
from wavesmith.settings import check
from wavesmith.tasks.base import Task
from wavesmith.tasks.speaker.model import SpeakerModel
from wavesmith.tasks.speaker.network import SpeakerNetwork
from wavesmith.tasks.speaker.settings import SpeakerSettings
from wavesmith.tasks.speaker.training import prepare


def load(saved: SavedModel, device_name: str) -> SpeakerModel:
    device = pick_device(device_name)
    network = SpeakerNetwork(check(SpeakerSettings, saved.card.settings, saved.folder))
    load_weights(network, saved)
    return SpeakerModel(saved, TorchRuntime(network.to(device).eval(), device))


TASK = Task("speaker", SpeakerSettings, prepare, load, network_tables=("features", "encoder", "backend"))
