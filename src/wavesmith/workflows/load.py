"""Opening a saved model for use. An exported one never imports torch, and none imports the code that trains."""

from pathlib import Path

from wavesmith.errors import WavesmithError
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.runtime import Runtime
from wavesmith.models.store import GRAPH, SavedModel, read_model
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.released import locate


def load(path: str | Path, task: str | None, device: str) -> LoadedModel:
    saved = read_model(locate(path))
    if task not in (None, saved.card.task):
        raise WavesmithError(f"{path}: is a {saved.card.task} model, not a {task} model.")
    return open_model(saved, device)


def is_gallery(path: str | Path) -> bool:
    return (Path(path) / "gallery.json").is_file()


def open_model(saved: SavedModel, device: str) -> LoadedModel:
    runtime = open_runtime(saved, device)
    if saved.card.task == "speaker":
        from wavesmith.apps.diarization.model import DiarizingModel

        return DiarizingModel(saved, runtime)
    return find_task(saved.card.task).model(saved, runtime)


def open_runtime(saved: SavedModel, device: str) -> Runtime:
    if saved.graph:
        from wavesmith.inference.onnx_runtime import OnnxRuntime

        if device not in ("auto", "cpu"):
            raise WavesmithError(f"{saved.folder}: an exported model runs on the CPU. Use its source on {device}.")
        return OnnxRuntime(saved.graph, saved.folder / GRAPH)
    from wavesmith.inference.torch_runtime import TorchRuntime, load_weights
    from wavesmith.nn.devices import pick_device
    from wavesmith.workflows.network import fresh_network

    chosen = pick_device(device)
    network = fresh_network(saved)
    load_weights(network, saved)
    return TorchRuntime(network.to(chosen).eval(), chosen)
