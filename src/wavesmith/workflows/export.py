"""`export`: a model as one ONNX file."""

from pathlib import Path
from typing import Any

from wavesmith.console import note, warn
from wavesmith.engine.run_folder import RunFolder
from wavesmith.errors import WavesmithError
from wavesmith.export.exporter import export
from wavesmith.models.card import read_card
from wavesmith.models.store import CARD, SavedModel, read_model
from wavesmith.nn.devices import torch_random_state_kept
from wavesmith.outputs import OutputKind, writing_folder
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.load import open_runtime
from wavesmith.workflows.released import locate

_EXPORTED = OutputKind("an exported model", lambda folder: bool(read_card(folder / CARD).export))


def export_model(model: Path, out: Path, int8: bool, data: Path | None) -> dict[str, Any]:
    saved = read_model(locate(model))
    if out.resolve() == saved.folder.resolve():
        raise WavesmithError(f"--out {out} is the model itself. Choose another folder.")
    with torch_random_state_kept(), writing_folder(out, _EXPORTED, [data]) as folder:
        if saved.card.export and saved.card.export["int8"]:
            raise WavesmithError(f"{saved.folder}: is already int8. Export the model that it came from.")
        with find_task(saved.card.task).parity_check(saved, data or _default_data(saved, int8)) as parity:
            return {"task": saved.card.task, **export(saved, open_runtime(saved, "cpu"), parity, folder, int8)}


def _default_data(saved: SavedModel, int8: bool) -> Path | None:
    data = RunFolder(saved.folder.parent).known_data()
    if data:
        note(f"Checking on the run's own data, {data}. The metric compares the two files, and is no test result.")
    elif int8:
        raise WavesmithError("--int8 is calibrated on your recordings. Name some with --data.")
    else:
        warn("With no --data, the export is checked on synthetic input only, and no metric is measured.")
    return data
