"""The pretrain task, as the API sees it."""

from wavesmith.tasks.base import Task
from wavesmith.tasks.pretrain.importing import convert, read_config
from wavesmith.tasks.pretrain.network import FrameNetwork
from wavesmith.tasks.pretrain.settings import PretrainSettings
from wavesmith.tasks.pretrain.training import PretrainRecipe, prepare

TASK = Task(
    "pretrain",
    PretrainSettings,
    prepare,
    lambda settings, _: FrameNetwork(settings),
    convert,
    PretrainRecipe.monitor,
    read_config=read_config,
    tuning_presets={"pase": "pase+"},
)
