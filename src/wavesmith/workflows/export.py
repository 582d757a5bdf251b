"""`export`: a model as one ONNX file, or a basecaller as a folder of Dorado's or Bonito's."""

from pathlib import Path
from typing import Any, TypedDict, cast

from wavesmith.console import note, warn
from wavesmith.engine.run_folder import RunFolder
from wavesmith.errors import WavesmithError
from wavesmith.export.exporter import export
from wavesmith.models.store import SavedModel, read_model
from wavesmith.nn.devices import torch_random_state_kept
from wavesmith.output_folders import writing_folder
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.load import open_runtime
from wavesmith.workflows.released import locate

_FORMATS = ("onnx", "dorado", "bonito")


class ExportResult(TypedDict):
    task: str
    format: str
    """onnx, dorado or bonito."""
    int8: bool
    """Whether the weights are of eight bits."""
    metric: str
    """The name of the figure by which the file was compared with its source."""
    inputs: int
    """The number of inputs on which they were compared."""
    relative_error: float
    """How far the file's outputs are from the source's, as a share of their spread."""
    stages: dict[str, dict[str, Any]]
    """For `source`, then `float` and any `int8`, or `dorado` or `bonito`: its `megabytes`, the `seconds` that it took,
    its `metric`, and for ONNX the paired `change_interval` of that."""
    layers: dict[str, str]
    """With `int8`, the form in which each layer is stored."""


def export_model(model: Path, out: Path, int8: bool, data: Path | None, format: str) -> ExportResult:
    if format not in _FORMATS:
        raise WavesmithError(f"--format {format}: choose one of {', '.join(_FORMATS)}.")
    saved = read_model(locate(model))
    if out.resolve() == saved.folder.resolve():
        raise WavesmithError(f"--out {out} is the model itself. Choose another folder.")
    with torch_random_state_kept():
        comparison = _as_onnx(saved, out, int8, data) if format == "onnx" else _for_tool(saved, out, int8, data, format)
    return cast(ExportResult, {"task": saved.card.task, "format": format, **comparison})


def _as_onnx(saved: SavedModel, out: Path, int8: bool, data: Path | None) -> dict[str, Any]:
    with writing_folder(out, "export", [data]) as folder:
        if saved.card.export and saved.card.export["int8"]:
            raise WavesmithError(f"{saved.folder}: is already int8. Export the model that it came from.")
        with find_task(saved.card.task).parity_check(saved, data or _default_data(saved, int8)) as parity:
            return export(saved, open_runtime(saved, "cpu"), parity, folder, int8)


def _for_tool(saved: SavedModel, out: Path, int8: bool, data: Path | None, tool: str) -> dict[str, Any]:
    if saved.card.task != "basecaller":
        raise WavesmithError(f"{saved.folder}: is a {saved.card.task} model, and --format {tool} is for basecallers.")
    if saved.graph:
        raise WavesmithError(f"{saved.folder}: is already ONNX. Export the model that it came from.")
    if int8:
        raise WavesmithError(f"--int8 is for ONNX. {tool.title()} reads float32 weights, and quantises them itself.")
    from wavesmith.tasks.basecaller.interchange.folder import require_loadable
    from wavesmith.workflows.export_basecaller import export_basecaller

    require_loadable(saved, tool)
    if saved.card.licence:
        note(f"Licence: {saved.card.licence}")
    with writing_folder(out, "export", [data]) as folder:
        return export_basecaller(saved, folder, tool, data or _default_data(saved, int8))


def _default_data(saved: SavedModel, int8: bool) -> Path | None:
    data = RunFolder(saved.folder.parent).known_data()
    if data:
        note(f"Checking on the run's own data, {data}. The metric compares the two files, and is no test result.")
    elif int8:
        raise WavesmithError("--int8 is calibrated on your recordings. Name some with --data.")
    else:
        warn("With no --data, the export is checked on synthetic input only, and no metric is measured.")
    return data
