"""Public data sets whose tables give the usual column names another meaning, or none."""

from collections.abc import Iterable, Iterator

from wavesmith.data.formats.columns import Cells
from wavesmith.data.formats.source_paths import SOURCE_PATH
from wavesmith.data.formats.tables import Row
from wavesmith.data.recording import LABEL_SEPARATOR


def _urbansound8k(row: Cells) -> Cells:
    """Its start and end say where the clip was cut from a recording that is not in the data set."""
    kept = {name: cell for name, cell in row.items() if name not in ("start", "end")}
    return {"path": f"fold{row['fold']}/{row['slice_file_name']}"} | kept


def _fsd50k(row: Cells) -> Cells:
    return {"path": f"{row['fname']}.wav", "label": row["labels"].replace(",", LABEL_SEPARATOR)} | row


def _audioset_strong(row: Cells) -> Cells:
    if row.get("present") == "NOT_PRESENT":
        row = row | dict.fromkeys(("start_time_seconds", "end_time_seconds", "label"), "")
    return {"path": f"{row['segment_id']}.wav"} | row


_BY_COLUMNS = {
    frozenset({"slice_file_name", "fsid", "fold"}): _urbansound8k,
    frozenset({"fname", "labels", "mids"}): _fsd50k,
    frozenset({"segment_id", "start_time_seconds", "end_time_seconds", "label"}): _audioset_strong,
}


def is_published(names: Iterable[str]) -> bool:
    present = set(names)
    return any(columns <= present for columns in _BY_COLUMNS)


def in_usual_columns(names: Iterable[str], rows: Iterator[Row]) -> Iterator[Row]:
    """A table of ours that only carries such columns along has been put right already."""
    present = set(names)
    for columns, convert in _BY_COLUMNS.items():
        if columns <= present and SOURCE_PATH not in present:
            return ((number, convert(row)) for number, row in rows)
    return rows
