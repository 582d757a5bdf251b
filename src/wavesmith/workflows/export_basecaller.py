"""`export --format dorado` and `bonito`: a model folder, written only if it imports again as the same model."""

import tempfile
from pathlib import Path
from typing import Any, cast

from wavesmith.errors import WavesmithError
from wavesmith.export.exporter import FLOAT_DISTORTION
from wavesmith.export.parity import RecordingRuntime, distortion, outputs_of
from wavesmith.files import write_bytes
from wavesmith.importers import bonito, dorado
from wavesmith.importers.source import Source
from wavesmith.inference.parity_check import Outcomes
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.basecaller.interchange.folder import folder_files
from wavesmith.tasks.basecaller.parity import parity_check
from wavesmith.workflows.load import open_runtime

_IMPORTERS = {"dorado": dorado.IMPORTER, "bonito": bonito.IMPORTER}
_COMPARED_CHUNKS = 8


def export_basecaller(saved: SavedModel, folder: Path, tool: str, data: Path | None) -> dict[str, Any]:
    runtime = cast(TorchRuntime, open_runtime(saved, "cpu"))
    files = folder_files(saved, runtime, tool, data)
    source = RecordingRuntime(runtime)
    copy = RecordingRuntime(open_runtime(_imported(files, tool), "cpu"))
    with parity_check(saved, data) as parity:
        stages = {
            "source": _stage(sum(array.nbytes for array in saved.weights.values()), parity.run(source), source),
            tool: _stage(sum(map(len, files.values())), parity.run(copy), copy),
        }
    batches = [example[None] for example in source.examples[:_COMPARED_CHUNKS]]
    error = distortion(outputs_of(copy.runtime, batches), outputs_of(runtime, batches))
    if error > FLOAT_DISTORTION:
        raise WavesmithError(
            f"{saved.folder}: nothing was written, as the export's outputs are off by {error**0.5:.1%} of their spread."
        )
    for name, content in files.items():
        write_bytes(folder / name, content)
    comparison = {"metric": parity.metric, "inputs": source.count, "relative_error": error**0.5, "stages": stages}
    return {"int8": False, **comparison, "layers": {}}


def _imported(files: dict[str, bytes], tool: str) -> SavedModel:
    importer = _IMPORTERS[tool]
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        return importer.convert(Source(Path(scratch), None, importer.usual_names))


def _stage(size: int, outcomes: Outcomes | None, timed: RecordingRuntime) -> dict[str, float | None]:
    return {"megabytes": size / 1e6, "seconds": timed.seconds, "metric": outcomes.metric if outcomes else None}
