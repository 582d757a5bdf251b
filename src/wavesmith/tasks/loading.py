"""Opening a saved model for use. An exported one never imports torch."""

from importlib import import_module
from types import ModuleType
from typing import Any

from wavesmith import plugins
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.saved_model import GRAPH, SavedModel
from wavesmith.tasks import TASK_NAMES


def task_module(task: str, name: str) -> ModuleType:
    if task not in (*TASK_NAMES, *plugins.TASKS):
        remedy = plugins.how_to_register("task")
        raise WavesmithError(f"There is no task {task!r}. Choose from {', '.join(TASK_NAMES)}. {remedy}")
    return import_module(f"wavesmith.tasks.{'custom' if task in plugins.TASKS else task}.{name}")


def open_model(saved: SavedModel, device: str) -> Any:
    module, card = task_module(saved.card.task, "model"), saved.card
    numbers = card.preprocessing | card.thresholds
    # An imported model may have no thresholds at all.
    needed = [name for name in module.NUMBERS if card.thresholds or name not in ("slope", "offset")]
    if missing := [name for name in needed if not isinstance(numbers.get(name), int | float)]:
        raise WavesmithError(f"{saved.folder / 'model.json'}: is damaged: it gives no {some_of(missing)}.")
    return module.MODEL(saved, open_runtime(saved, device))


def open_runtime(saved: SavedModel, device: str) -> Runtime:
    if saved.graph:
        from wavesmith.inference.onnx_runtime import OnnxRuntime

        if device not in ("auto", "cpu"):
            raise WavesmithError(f"{saved.folder}: an exported model runs on the CPU. Use its source on {device}.")
        return OnnxRuntime(saved.graph, saved.folder / GRAPH)

    from wavesmith.inference.torch_runtime import TorchRuntime, load_weights
    from wavesmith.nn.devices import pick_device
    from wavesmith.tasks.base import find_task

    network = find_task(saved.card.task).network_for(saved)
    load_weights(network, saved)
    return TorchRuntime(network.to(chosen := pick_device(device)).eval(), chosen)
