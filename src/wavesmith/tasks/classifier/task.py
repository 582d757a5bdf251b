"""The classifier task, as the API sees it."""

from wavesmith.inference.saved_model import SavedModel
from wavesmith.inference.torch_runtime import TorchRuntime, load_weights
from wavesmith.nn.devices import pick_device
from wavesmith.settings import check
from wavesmith.tasks.base import Task
from wavesmith.tasks.classifier.folds import cross_validate
from wavesmith.tasks.classifier.model import ClassifierModel
from wavesmith.tasks.classifier.network import ClassifierNetwork
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.training import prepare


def load(saved: SavedModel, device_name: str) -> ClassifierModel:
    device = pick_device(device_name)
    network = ClassifierNetwork(check(ClassifierSettings, saved.card.settings, saved.folder), len(saved.card.labels))
    load_weights(network, saved)
    return ClassifierModel(saved, TorchRuntime(network.to(device).eval(), device))


TASK = Task("classifier", ClassifierSettings, prepare, load, cross_validate)
