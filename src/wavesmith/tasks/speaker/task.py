"""The speaker task, as the API sees it."""

from wavesmith.tasks.base import Task
from wavesmith.tasks.speaker.importing import convert, read_config
from wavesmith.tasks.speaker.network import SpeakerNetwork
from wavesmith.tasks.speaker.settings import SpeakerSettings
from wavesmith.tasks.speaker.training import prepare

TASK = Task(
    "speaker",
    SpeakerSettings,
    prepare,
    lambda settings, _: SpeakerNetwork(settings),
    convert,
    read_config=read_config,
    network_tables=("speech", "features", "encoder", "backend"),
    tuning_presets={"ecapa": "ecapa-small", "ge2e": "ge2e"},
    after_pretraining="pretrained",
)
