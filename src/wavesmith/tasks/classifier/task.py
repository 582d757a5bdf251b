"""The classifier task, as the API sees it."""

from wavesmith.tasks.base import Task
from wavesmith.tasks.classifier.folds import cross_validate
from wavesmith.tasks.classifier.importing import convert
from wavesmith.tasks.classifier.network import ClassifierNetwork
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.training import prepare

TASK = Task(
    "classifier",
    ClassifierSettings,
    prepare,
    lambda settings, card: ClassifierNetwork(settings, len(card.labels)),
    convert,
    cross_validate=cross_validate,
    tuning_presets={"deepspeech2": "deepspeech2"},
    after_pretraining="pretrained",
)
