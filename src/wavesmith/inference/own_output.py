"""Our own unedited output is never the truth that a model is measured against."""

from collections.abc import Sequence
from pathlib import Path

from wavesmith.data.formats.manifests import list_manifest
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError, some_of
from wavesmith.metrics.caveats import LEAK
from wavesmith.notices import Notice
from wavesmith.outputs import is_as_written

UNEDITED = "is Wavesmith's own output, which nobody has corrected"
_ANSWERS = (None, "label", "speaker", "nearest", "predicted", "value")
"""The columns that hold a model's answers. None stands for whichever is found by its name."""


def unedited(path: Path) -> WavesmithError:
    return WavesmithError(f"{path}: {UNEDITED}, so it cannot be the truth. Correct it, or give other labels.")


def refuse_own_table(data: Path, column: str | None) -> None:
    """A table of ours may still carry the user's labels: in the `column` that is asked for, or beside `predicted`."""
    table = data / "metadata.csv" if data.is_dir() else data
    if column not in _ANSWERS or not is_as_written(table):
        return
    rows = list_manifest(table, ReadOptions(keep_cells=True)).recordings
    if column == "predicted" or not any("predicted" in dict(row.cells) for row in rows):
        raise unedited(table)


def copy_warnings(ids: Sequence[str]) -> list[str]:
    """For references that equal the model's output to the millisecond: copies of it, which no record shows."""
    text = f"The labels of {some_of(ids, 3)} are exactly what this model finds, so they seem to be its own output."
    return [Notice(LEAK, text)] if ids else []
