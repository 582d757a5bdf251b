"""`evaluate` on a folder with RTTM files."""

from pathlib import Path
from typing import Any

from wavesmith.apps.diarization.evaluation import files_ending
from wavesmith.apps.diarization.model import SpeakerModel
from wavesmith.data.formats.confirmed import is_reviewed_table
from wavesmith.data.formats.results import read_results
from wavesmith.errors import WavesmithError
from wavesmith.inference.options import TurnOptions
from wavesmith.metrics.caveats import with_kinds
from wavesmith.models.store import SavedModel
from wavesmith.options import as_flag, options_of
from wavesmith.outputs import is_as_written
from wavesmith.workflows.load import open_model
from wavesmith.workflows.operate import with_models_opened

_OPTIONS = {*options_of(TurnOptions), "collar"}


def is_diarization(data: str | Path, options: dict[str, Any]) -> bool:
    """Whether `evaluate` is asked for it: by an option of its own or, given none at all, by corrected turns."""
    if options:
        return not _OPTIONS.isdisjoint(options)
    if is_reviewed_table(Path(data)):
        return read_results(Path(data)).kind == "turns"
    return not all(map(is_as_written, files_ending(".rttm", Path(data))))


def evaluate(saved: SavedModel, data: str | Path, device: str, options: dict[str, Any]) -> dict[str, Any]:
    if foreign := options.keys() - _OPTIONS:
        raise WavesmithError(f"{as_flag(min(foreign))} does not apply to diarization.")
    model = open_model(saved, device)
    assert isinstance(model, SpeakerModel)
    return with_kinds(dict(model.evaluate_diarization(data, **with_models_opened(options, device))))
