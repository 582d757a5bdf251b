"""A table with a row for each clip that was judged."""

from pathlib import Path

import numpy as np

from wavesmith.data.formats.source_paths import SOURCE_PATH, source_path_of
from wavesmith.data.sheet_columns import sheet_columns
from wavesmith.files import write_rows
from wavesmith.outputs import Guard
from wavesmith.tasks.classifier.assessment import Assessment

_COLUMNS = ("path", "label", "predicted", "confidence", "label_probability", "group")


def prediction_rows(judged: Assessment, folds: np.ndarray | None = None) -> list[dict[str, object]]:
    """With several labels, `label_probability` is the lowest of theirs."""
    own = np.where(judged.truth, judged.probabilities, 1).min(1)
    rows = []
    for row, (clip, predicted, confidence) in enumerate(
        zip(judged.corpus.recordings, judged.predicted(), judged.confidences.tolist(), strict=True)
    ):
        cells = (clip.id, clip.label, predicted, confidence, float(own[row]), clip.speaker)
        fold = {} if folds is None else {"fold": int(folds[row]) + 1}
        rows.append(dict(zip(_COLUMNS, cells, strict=True)) | fold)
    return rows


def write_predictions(guard: Guard, path: Path, judged: Assessment, folds: np.ndarray | None = None) -> None:
    rows = prediction_rows(judged, folds)
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    columns |= {
        f"probability_{name}": column.tolist()
        for name, column in zip(judged.names, judged.probabilities.T, strict=True)
    }
    sheets = [{name: cell for name, cell in r.cells if name != SOURCE_PATH} for r in judged.corpus.recordings]
    kept = sheet_columns(list(columns), zip(map(dict.items, sheets), zip(*columns.values(), strict=True), strict=True))
    columns |= {title: [sheet.get(name, "") for sheet in sheets] for name, title in kept.items()}
    columns[SOURCE_PATH] = list(map(source_path_of, judged.corpus.recordings))
    with guard.writing(path) as file:
        write_rows(file, columns, zip(*columns.values(), strict=True))
