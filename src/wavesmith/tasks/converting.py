"""Bringing models in from other tools, and sending them out as ONNX."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from wavesmith.console import note, warn
from wavesmith.engine.run_folder import RunFolder
from wavesmith.errors import MissingExtra, WavesmithError
from wavesmith.export.exporter import export
from wavesmith.inference.foreign import read_checkpoint
from wavesmith.inference.saved_model import SavedModel, read_card
from wavesmith.inference.torch_runtime import load_weights, weights_of
from wavesmith.tasks import TASK_NAMES
from wavesmith.tasks.base import find_task
from wavesmith.tasks.loading import open_runtime, task_module


def import_model(source: Path, out: Path, config: Path | None) -> dict[str, Any]:
    _check_free(out, replaceable="imported")
    checkpoint = read_checkpoint(source, config)
    remedy = ""
    for name in TASK_NAMES:
        try:
            saved = (task := find_task(name)).convert(checkpoint)
        except MissingExtra as error:
            saved, remedy = None, f" It was not tried as a {name} model. {error}"
        except (KeyError, IndexError) as error:
            raise WavesmithError(f"{checkpoint.path}: is incomplete: {error} is missing.") from error
        if saved:
            network = task.network_for(saved)
            counters = {name: count for name, count in weights_of(network).items() if "num_batches" in name}
            load_weights(network, replace(saved, weights=saved.weights | counters))
            replace(saved, folder=out, weights=weights_of(network)).write()
            parameters = sum(parameter.numel() for parameter in network.parameters())
            return {"task": task.name, "format": saved.card.imported, "parameters": parameters}
    raise WavesmithError(
        f"{checkpoint.path}: is not a checkpoint of Real-Time-Voice-Cloning, Resemblyzer, SpeechBrain's or "
        f"PaddleSpeech's ECAPA-TDNN, deepspeech.pytorch, PASE or Bonito.{remedy}"
    )


def export_model(saved: SavedModel, out: Path, int8: bool, data: Path | None) -> dict[str, Any]:
    if out.resolve() == saved.folder.resolve():
        raise WavesmithError(f"--out {out} is the model itself. Choose another folder.")
    _check_free(out, replaceable="export")
    if saved.card.export and saved.card.export["int8"]:
        raise WavesmithError(f"{saved.folder}: is already int8. Export the model that it came from.")
    if data is None and (data := RunFolder(saved.folder.parent).known_data()):
        note(f"Checking on the run's own data, {data}. The metric compares the two files, and is no test result.")
    if data is None and int8:
        raise WavesmithError("--int8 is calibrated on your recordings. Name some with --data.")
    if data is None:
        warn("With no --data, the export is checked on synthetic input only, and no metric is measured.")
    exercise = task_module(saved.card.task, "model").exercise(saved, data)
    return {"task": saved.card.task, **export(saved, open_runtime(saved, "cpu"), exercise, out, int8)}


def _check_free(out: Path, replaceable: str) -> None:
    """Only what the same command can make again may be replaced."""
    is_empty = not out.exists() or (out.is_dir() and not any(out.glob("[!.]*")))
    if not is_empty and not ((out / "model.json").is_file() and _made_by(out) == replaceable):
        raise WavesmithError(f"{out}: exists and holds other work. Choose a new or empty folder for --out.")


def _made_by(folder: Path) -> str:
    card = read_card(folder)
    return "export" if card.export else "imported" if card.imported else "training"
