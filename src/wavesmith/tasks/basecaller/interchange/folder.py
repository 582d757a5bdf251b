"""Every file of the folder, by its name."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import tomlkit

from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel
from wavesmith.settings import Table, check
from wavesmith.tasks.basecaller.decoders.decoder import CallingSettings, Decoder, fit_qualities
from wavesmith.tasks.basecaller.evaluation import judged_chunks
from wavesmith.tasks.basecaller.interchange.designs import unmet_needs
from wavesmith.tasks.basecaller.interchange.tensor_files import bonito_files, dorado_files
from wavesmith.tasks.basecaller.interchange.write_config import their_config
from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork, BasecallerNetworkSettings
from wavesmith.tasks.basecaller.parity import labelled_sample


def require_loadable(saved: SavedModel, tool: str) -> None:
    if needs := unmet_needs(saved.card.tables(BasecallerNetworkSettings, saved.folder), tool):
        raise WavesmithError(
            f"{saved.folder}: {tool.title()} cannot run this design. It needs {'; '.join(needs)}. "
            "Train with --preset crf-small or transformer-small, or on a GPU with crf or transformer."
        )


def folder_files(saved: SavedModel, runtime: TorchRuntime, tool: str, data: Path | None) -> dict[str, bytes]:
    settings = saved.card.tables(BasecallerNetworkSettings, saved.folder)
    calling = check(CallingSettings, saved.card.settings["calling"], saved.folder)
    if calling.stay_penalty:
        warn(f"{tool.title()} has no calling.stay_penalty, so the export calls without it.")
    config = their_config(settings, calling, tool) | {"qscore": _qscore(saved, runtime, data)}
    terms = "".join(f"# {line}\n" for line in (saved.card.licence or "").splitlines())
    weights = dorado_files if tool == "dorado" else bonito_files
    files = weights(cast(BasecallerNetwork, runtime.network), settings)
    return files | {"config.toml": (terms + tomlkit.dumps(config)).encode()}


def _qscore(saved: SavedModel, runtime: TorchRuntime, data: Path | None) -> Table:
    """Both tools measure a CRF's doubt in Dorado's way, so a calibration of another measure is of no use."""
    decoder = Decoder.of(saved.card.settings)
    if decoder.as_dorado or not decoder.state_length:
        line = saved.card.thresholds
    elif (chunks := labelled_sample(data)) is not None:
        note(f"Calibrating the export's qualities on {len(chunks)} chunks of {data}.")
        theirs = replace(decoder, as_dorado=True, stay_penalty=0.0)
        _, qualities, wrong = zip(*judged_chunks(runtime, theirs, chunks), strict=True)
        line = fit_qualities(np.concatenate(qualities), np.concatenate(wrong))
    else:
        warn("The export's qualities are not calibrated. For that, name a training folder with --data.")
        line = {"quality_scale": 1.0, "quality_bias": 0.0}
    return {"scale": float(line["quality_scale"]), "bias": float(line["quality_bias"])}
