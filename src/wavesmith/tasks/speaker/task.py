"""The speaker task, as the API sees it."""

from wavesmith.tasks.base import OPTIMISER_SPACE, Task
from wavesmith.tasks.speaker.importing import convert, read_config
from wavesmith.tasks.speaker.network import SpeakerNetwork
from wavesmith.tasks.speaker.settings import SpeakerSettings
from wavesmith.tasks.speaker.training import SpeakerRecipe, prepare

TASK = Task(
    "speaker",
    SpeakerSettings,
    prepare,
    lambda settings, _: SpeakerNetwork(settings),
    convert,
    SpeakerRecipe.monitor,
    read_config=read_config,
    network_tables=("speech", "features", "encoder", "backend"),
    tuning_presets={"ecapa": "ecapa-small", "ge2e": "ge2e"},
    after_pretraining="pretrained",
    search_space=OPTIMISER_SPACE | {"augment.noise": "0.0:0.8", "augment.reverb": "0.0:0.8"},
)
