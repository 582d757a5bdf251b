"""`embed` and `classify`: a model's results for some recordings, as a file."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wavesmith.console import note
from wavesmith.data.sheet_columns import other_columns
from wavesmith.errors import WavesmithError
from wavesmith.files import atomic_write, spreadsheet_cell, write_csv
from wavesmith.inference.inputs import manifest_cells
from wavesmith.outputs import OutputKind, claim_file, first_bytes, is_as_written, note_as_written
from wavesmith.text import amount_of

if TYPE_CHECKING:
    from wavesmith.tasks.classifier.model import ClassifierModel, Prediction
    from wavesmith.tasks.speaker.model import SpeakerModel

_LABEL_COLUMNS = ["path", "label", "confidence"]
_WINDOW_COLUMNS = [*_LABEL_COLUMNS, "start", "end"]


def _holds_embeddings(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return archive.namelist() == ["ids.npy", "embeddings.npy"]


def _holds_labels(path: Path) -> bool:
    """A user's own sheet may start with the same columns, and go on with others. So a wider table is ours only if
    the note beside it says so."""
    header = first_bytes(path).partition(b"\r\n")[0].decode().split(",")
    return header in (_LABEL_COLUMNS, _WINDOW_COLUMNS) or is_as_written(path)


def write_embeddings(model: "SpeakerModel", inputs: Sequence[str], out: str) -> None:
    path = claim_file(out, OutputKind("an output of embed", _holds_embeddings), inputs)
    embeddings = model.embed_all(*inputs)
    with atomic_write(path) as file:
        np.savez(file, ids=np.array(list(embeddings)), embeddings=np.stack(list(embeddings.values())))
    note(f"Wrote {amount_of(len(embeddings), 'embeddings')} to {out}")


def write_labels(
    model: "ClassifierModel",
    inputs: Sequence[str],
    out: str,
    *,
    window: float | None,
    hop: float | None,
    probabilities: bool,
    keep_columns: bool,
    unsure_below: float | None,
    verbatim: bool,
) -> None:
    if window is None and hop is not None:
        raise WavesmithError("--hop needs --window.")
    path = claim_file(out, OutputKind("an output of classify", _holds_labels), inputs)
    sheets = manifest_cells(inputs) if keep_columns else {}
    if keep_columns and not sheets:
        raise WavesmithError("--keep-columns: none of the inputs is a manifest.")
    columns: dict[str, list[object]]
    if window is None:
        found: list[tuple[str, Prediction | None]] = list(
            model.classify_all(*inputs, unsure_below=unsure_below).items()
        )
        times = {}
    else:
        by_name = model.classify_windows(*inputs, seconds=window, hop=hop, unsure_below=unsure_below)
        windows = [(name, window) for name, own in by_name.items() for window in own]
        found = [(name, window.prediction) for name, window in windows]
        times = {end: [getattr(window, end) for _, window in windows] for end in ("start", "end")}
    rows = [[name, best.label, best.confidence] if best else [name, "", ""] for name, best in found]
    columns = dict(zip(_LABEL_COLUMNS, map(list, zip(*rows, strict=True)), strict=True)) | times
    for label in model.labels if probabilities else ():
        columns[f"probability_{label}"] = [
            prediction.probabilities[label] if prediction else "" for _, prediction in found
        ]
    columns |= other_columns([sheets.get(name, ()) for name, _ in found], columns)
    write_csv(path, columns, zip(*columns.values(), strict=True), verbatim)
    if probabilities or keep_columns:
        note_as_written(path, path.read_bytes())
    if not verbatim and any(spreadsheet_cell(name) != name for name, _ in found):
        note("Some paths got an apostrophe, so that a spreadsheet will not run them. --verbatim leaves it out.")
    note(f"Wrote {amount_of(len(rows), 'rows')} to {out}")
