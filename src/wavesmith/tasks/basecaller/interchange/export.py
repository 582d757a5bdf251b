"""`export --format dorado` and `bonito`: a model folder, kept only if it imports again as the same model."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import tomlkit

from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError
from wavesmith.export.exporter import FLOAT_DISTORTION
from wavesmith.export.parity import RecordingRuntime, distortion, outputs_of
from wavesmith.files import write_bytes
from wavesmith.inference.parity_check import Outcomes
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel
from wavesmith.settings import Table, check, updated
from wavesmith.tasks.basecaller.decoders.decoder import CallingSettings, Decoder, fit_qualities
from wavesmith.tasks.basecaller.evaluation import judged_chunks
from wavesmith.tasks.basecaller.interchange.designs import unmet_needs
from wavesmith.tasks.basecaller.interchange.read_config import CAUTIOUS_QSCORE
from wavesmith.tasks.basecaller.interchange.tensor_files import bonito_files, dorado_files
from wavesmith.tasks.basecaller.interchange.write_config import run_info, their_config
from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork, BasecallerNetworkSettings
from wavesmith.tasks.basecaller.parity import labelled_sample, parity_check

_COMPARED_CHUNKS = 8
_DORADOS_OWN_MODELS = ("fast", "hac", "sup")
_USUAL_HEAD_SIZE = 64


def exportable_settings(saved: SavedModel, tool: str, out: Path, reads: Table) -> BasecallerNetworkSettings:
    """With the signal settings that `reads` adds. Refuses whatever the tool could not run, or would run wrongly."""
    if saved.card.task != "basecaller":
        raise WavesmithError(f"{saved.folder}: is a {saved.card.task} model, and --format {tool} is for basecallers.")
    if saved.graph:
        raise WavesmithError(f"{saved.folder}: is already ONNX. Export the model that it came from.")
    settings = saved.card.tables(BasecallerNetworkSettings, saved.folder)
    if needs := unmet_needs(settings, tool):
        raise WavesmithError(
            f"{saved.folder}: {tool.title()} cannot run this design. It needs {'; '.join(needs)}. "
            "Train with --preset crf-small or transformer-small, or on a GPU with crf or transformer."
        )
    recorded = settings.signal.trained_on
    if any(getattr(settings.signal, key) not in (None, value) for key, value in reads.items()):
        raise WavesmithError(f"{saved.folder}: is for {recorded}, which --chemistry or --sample-rate contradicts.")
    settings = updated(settings, {f"signal.{key}": value for key, value in reads.items()})
    if tool == "dorado":
        _check_for_dorado(settings, saved.folder, out)
    return settings


def export_folder(
    saved: SavedModel,
    settings: BasecallerNetworkSettings,
    runtime: TorchRuntime,
    folder: Path,
    tool: str,
    data: Path | None,
    import_again: Callable[[], Runtime],
) -> dict[str, Any]:
    files = _files(saved, settings, runtime, tool, data)
    for name, content in files.items():
        write_bytes(folder / name, content)
    source = RecordingRuntime(runtime)
    copy = RecordingRuntime(import_again())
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
    comparison = {"metric": parity.metric, "inputs": source.count, "relative_error": error**0.5, "stages": stages}
    return {"int8": False, **comparison, "layers": {}}


def _check_for_dorado(settings: BasecallerNetworkSettings, model: Path, out: Path) -> None:
    if not {"sample_type", "sample_rate"} <= run_info(settings.signal).keys():
        raise WavesmithError(
            f"{model}: is for {settings.signal.trained_on}, and Dorado must be told the kind of reads and their rate. "
            "Give those of its training reads, such as --chemistry r10.4.1 --sample-rate 5000."
        )
    if out.name.partition("@")[0] in _DORADOS_OWN_MODELS:
        raise WavesmithError(f"--out {out}: given that name, Dorado would call with its own model. Choose another.")
    encoder = settings.encoder
    if encoder.kind == "transformer" and encoder.frame_size != _USUAL_HEAD_SIZE * encoder.heads:
        warn(f"Dorado's GPU code may refuse attention heads of another size than {_USUAL_HEAD_SIZE}, as these are.")


def _files(
    saved: SavedModel, settings: BasecallerNetworkSettings, runtime: TorchRuntime, tool: str, data: Path | None
) -> dict[str, bytes]:
    calling = check(CallingSettings, saved.card.settings["calling"], saved.folder)
    if calling.stay_penalty:
        warn(f"{tool.title()} has no calling.stay_penalty, so the export calls without it.")
    config = their_config(settings, calling, tool) | {"qscore": _qscore(saved, runtime, data)}
    terms = "".join(f"# {line}\n" for line in (saved.card.licence or "").splitlines())
    weights = dorado_files if tool == "dorado" else bonito_files
    files = weights(cast(BasecallerNetwork, runtime.network), settings)
    return files | {"config.toml": (terms + tomlkit.dumps(config)).encode()}


def _stage(size: int, outcomes: Outcomes | None, timed: RecordingRuntime) -> dict[str, float | None]:
    return {"megabytes": size / 1e6, "seconds": timed.seconds, "metric": outcomes.metric if outcomes else None}


def _qscore(saved: SavedModel, runtime: TorchRuntime, data: Path | None) -> Table:
    """Both tools measure a CRF's doubt in Dorado's way, so a calibration of another measure is of no use."""
    decoder = Decoder.of(saved.card.settings)
    line = saved.card.thresholds
    if "bonito_scale" in line:
        return {"scale": line["bonito_scale"], "bias": line["bonito_bias"]}
    if decoder.state_length and not decoder.as_dorado:
        if (chunks := labelled_sample(data)) is None:
            warn("The export's qualities are set cautiously low. To fit them, name a training folder with --data.")
            return CAUTIOUS_QSCORE
        note(f"Calibrating the export's qualities on {len(chunks)} chunks of {data}.")
        theirs = replace(decoder, as_dorado=True, stay_penalty=0.0)
        _, qualities, wrong = zip(*judged_chunks(runtime, theirs, chunks), strict=True)
        line = fit_qualities(np.concatenate(qualities), np.concatenate(wrong))
    return {"scale": float(line["quality_scale"]), "bias": float(line["quality_bias"])}
