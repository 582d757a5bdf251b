"""`export`: a model as one ONNX file, or a basecaller as a folder of Dorado's or Bonito's."""

from pathlib import Path
from typing import Any, TypedDict, cast

from wavesmith.audio.sensor_rates import rate_stated
from wavesmith.console import note, warn
from wavesmith.engine.run_folder import RunFolder
from wavesmith.errors import WavesmithError
from wavesmith.export.exporter import export
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel, read_model
from wavesmith.nn.devices import torch_random_state_kept
from wavesmith.output_folders import writing_folder
from wavesmith.settings import Table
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


def export_model(model: Path, out: Path, int8: bool, data: Path | None, format: str, reads: Table) -> ExportResult:
    """`reads` has what the caller says of a basecaller's reads: their chemistry and sample_rate, or None."""
    reads = {key: value for key, value in reads.items() if value is not None}
    if format not in _FORMATS:
        raise WavesmithError(f"--format {format}: choose one of {', '.join(_FORMATS)}.")
    if reads and format == "onnx":
        raise WavesmithError("--chemistry and --sample-rate are for --format dorado or bonito.")
    if int8 and format != "onnx":
        raise WavesmithError(f"--int8 is for ONNX. {format.title()} reads float32 weights, and quantises them itself.")
    saved = read_model(locate(model))
    if out.resolve() == saved.folder.resolve():
        raise WavesmithError(f"--out {out} is the model itself. Choose another folder.")
    with torch_random_state_kept():
        comparison = (
            _as_onnx(saved, out, int8, data) if format == "onnx" else _for_tool(saved, out, data, format, reads)
        )
    return cast(ExportResult, {"task": saved.card.task, "format": format, **comparison})


def _as_onnx(saved: SavedModel, out: Path, int8: bool, data: Path | None) -> dict[str, Any]:
    with writing_folder(out, "export", [data]) as folder:
        if saved.card.export and saved.card.export["int8"]:
            raise WavesmithError(f"{saved.folder}: is already int8. Export the model that it came from.")
        rate = None if data else saved.card.settings.get("data", {}).get("rate")
        data = data or _default_data(saved, int8)
        with rate_stated(rate), find_task(saved.card.task).parity_check(saved, data) as parity:
            return export(saved, open_runtime(saved, "cpu"), parity, folder, int8)


def _for_tool(saved: SavedModel, out: Path, data: Path | None, tool: str, reads: Table) -> dict[str, Any]:
    from wavesmith.importers import bonito, dorado
    from wavesmith.importers.source import Source
    from wavesmith.tasks.basecaller.interchange.export import export_folder, exportable_settings

    def import_again() -> Runtime:
        importer = dorado.IMPORTER if tool == "dorado" else bonito.IMPORTER
        return open_runtime(importer.convert(Source(folder, None, importer.usual_names)), "cpu")

    settings = exportable_settings(saved, tool, out, reads)
    if saved.card.licence:
        note(f"Licence: {saved.card.licence}")
    with writing_folder(out, "export", [data]) as folder:
        runtime = cast(TorchRuntime, open_runtime(saved, "cpu"))
        return export_folder(saved, settings, runtime, folder, tool, data or _default_data(saved, False), import_again)


def _default_data(saved: SavedModel, int8: bool) -> Path | None:
    data = RunFolder(saved.folder.parent).known_data()
    if data:
        note(f"Checking on the run's own data, {data}. The metric compares the two files, and is no test result.")
    elif int8:
        raise WavesmithError("--int8 is calibrated on your recordings. Name some with --data.")
    else:
        warn("With no --data, the export is checked on synthetic input only, and no metric is measured.")
    return data
