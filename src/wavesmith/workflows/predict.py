"""`embed` and `classify`: a model's results for some recordings, as a file."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.files import atomic_write, spreadsheet_cell, write_csv
from wavesmith.outputs import OutputKind, claim_file, first_bytes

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

    return first_bytes(path).partition(b"\r\n")[0].decode().split(",") in (_LABEL_COLUMNS, _WINDOW_COLUMNS)


def write_embeddings(model: "SpeakerModel", inputs: Sequence[str], out: str) -> None:
    path = claim_file(out, OutputKind("an output of embed", _holds_embeddings), inputs)
    embeddings = model.embed_all(*inputs)
    with atomic_write(path) as file:
        np.savez(file, ids=np.array(list(embeddings)), embeddings=np.stack(list(embeddings.values())))
    note(f"Wrote {len(embeddings):,} embeddings to {out}")


def write_labels(
    model: "ClassifierModel", inputs: Sequence[str], out: str, window: float | None, hop: float | None, verbatim: bool
) -> None:
    if window is None and hop is not None:
        raise WavesmithError("--hop needs --window.")
    path = claim_file(out, OutputKind("an output of classify", _holds_labels), inputs)
    if window is None:
        header = _LABEL_COLUMNS
        rows = [[name, *_cells(prediction)] for name, prediction in model.classify_all(*inputs).items()]
    else:
        header = _WINDOW_COLUMNS
        windows = model.classify_windows(*inputs, seconds=window, hop=hop)
        rows = [[name, *_cells(w.prediction), w.start, w.end] for name, found in windows.items() for w in found]
    write_csv(path, header, rows, verbatim)
    if not verbatim and any(spreadsheet_cell(row[0]) != row[0] for row in rows):
        note("Some paths got an apostrophe, so that a spreadsheet will not run them. --verbatim leaves it out.")
    note(f"Wrote {len(rows):,} rows to {out}")


def _cells(prediction: "Prediction | None") -> list[object]:
    return [prediction.label, prediction.confidence] if prediction else ["", ""]
