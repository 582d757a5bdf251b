"""The classifier task, as the API sees it."""

from wavesmith.tasks.base import OPTIMISER_SPACE, Task
from wavesmith.tasks.classifier.folds import cross_validate
from wavesmith.tasks.classifier.importing import convert
from wavesmith.tasks.classifier.network import ClassifierNetwork
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.training import ClassifierRecipe, prepare

TASK = Task(
    "classifier",
    ClassifierSettings,
    prepare,
    lambda settings, card: ClassifierNetwork(settings, len(card.labels)),
    convert,
    ClassifierRecipe.monitor,
    cross_validate=cross_validate,
    tuning_presets={"deepspeech2": "deepspeech2"},
    after_pretraining="pretrained",
    search_space=OPTIMISER_SPACE | {"augment.noise": "0.0:0.8", "loss.dropout": "0.0:0.4"},
)
