"""The basecaller task, as the API sees it."""

from wavesmith.tasks.base import OPTIMISER_SPACE, Task
from wavesmith.tasks.basecaller.importing import convert, read_config
from wavesmith.tasks.basecaller.network import BasecallerNetwork
from wavesmith.tasks.basecaller.settings import BasecallerSettings
from wavesmith.tasks.basecaller.training import BasecallerRecipe, prepare

TASK = Task(
    "basecaller",
    BasecallerSettings,
    prepare,
    lambda settings, _: BasecallerNetwork(settings),
    convert,
    BasecallerRecipe.monitor,
    read_config=read_config,
    network_tables=("signal", "encoder", "head", "calling"),
    tuning_presets=dict.fromkeys(("quartznet", "serial", "levels"), "fine-tune"),
    search_space=OPTIMISER_SPACE | {"augment.stretch": "0.0:0.2", "augment.noise": "0.0:0.3"},
)
