"""A table with a row for each clip that was judged."""

from pathlib import Path

import numpy as np

from wavesmith.data.clip_table import write_clip_table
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
    if judged.refused is not None:
        columns["refused"] = judged.refused.tolist()
    write_clip_table(guard, path, judged.corpus, columns)
