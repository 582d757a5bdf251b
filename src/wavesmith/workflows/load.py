"""Opening a saved model for use. An exported one never imports torch, and none imports the code that trains."""

from functools import partial
from pathlib import Path

from wavesmith.data.recording import collector_paused
from wavesmith.errors import WavesmithError
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.runtime import LazyRuntime, Runtime, opened
from wavesmith.models.store import GRAPH, SavedModel, read_model
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.released import locate


def load(path: str | Path, task: str | None, device: str, is_lazy: bool = False) -> LoadedModel:
    """With `is_lazy`, its network is loaded only when it is first needed."""
    if is_gallery(path):
        raise WavesmithError(f"{path}: is a gallery, not a {task or 'plain'} model. Name a model.")
    saved = read_model(locate(path))
    if task not in (None, saved.card.task):
        raise WavesmithError(f"{path}: is a {saved.card.task} model, not a {task} model.")
    return open_model(saved, device, is_lazy)


def is_gallery(path: str | Path) -> bool:
    return (Path(path) / "gallery.json").is_file()


def open_model(saved: SavedModel, device: str, is_lazy: bool = False) -> LoadedModel:
    runtime: Runtime = LazyRuntime(partial(open_runtime, saved, device))
    if not is_lazy:
        opened(runtime)
    if saved.card.task == "speaker":
        from wavesmith.apps.diarization.model import SpeakerModel

        return SpeakerModel(saved, runtime)
    return find_task(saved.card.task).model(saved, runtime)


@collector_paused()
def open_runtime(saved: SavedModel, device: str) -> Runtime:
    if saved.graph:
        from wavesmith.inference.onnx_runtime import OnnxRuntime

        if device not in ("auto", "cpu"):
            raise WavesmithError(f"{saved.folder}: an exported model runs on the CPU. Use its source on {device}.")
        return OnnxRuntime(saved.graph, saved.folder / GRAPH)
    from wavesmith.inference.torch_runtime import TorchRuntime, load_weights
    from wavesmith.nn.devices import memory_explained, pick_device
    from wavesmith.workflows.network import fresh_network

    chosen = pick_device(device)
    network = fresh_network(saved)
    load_weights(network, saved)
    with memory_explained("Use --device cpu."):
        return TorchRuntime(network.to(chosen).eval(), chosen)
