"""Every task, by name."""

from wavesmith import plugins
from wavesmith.errors import WavesmithError
from wavesmith.tasks.basecaller.task import BASECALLER
from wavesmith.tasks.classifier.task import CLASSIFIER
from wavesmith.tasks.custom.task import custom_task
from wavesmith.tasks.detector.task import DETECTOR
from wavesmith.tasks.pretrain.task import PRETRAIN
from wavesmith.tasks.segmentation.task import SEGMENTATION
from wavesmith.tasks.speaker.task import SPEAKER
from wavesmith.tasks.spec import TaskSpec

TASKS = {task.name: task for task in (SPEAKER, CLASSIFIER, DETECTOR, PRETRAIN, BASECALLER)}
"""Those that train."""
_IMPORTED_ONLY = {SEGMENTATION.name: SEGMENTATION}


def find_task(name: str, must_be_registered: bool = True) -> TaskSpec:
    """The results of a user's own task can be shown without its code."""
    if name in TASKS and name not in plugins.TASKS:
        return TASKS[name]
    if name in _IMPORTED_ONLY and name not in plugins.TASKS:
        return _IMPORTED_ONLY[name]
    if must_be_registered and name not in plugins.TASKS:
        remedy = plugins.how_to_register("task")
        raise WavesmithError(f"There is no task {name!r}. Choose from {', '.join(TASKS)}. {remedy}")
    return custom_task(name)
