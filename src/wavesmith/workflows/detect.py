"""`detect`: the events of some recordings, as one CSV file or as label files for Audacity and Raven."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import numpy as np

from wavesmith.console import note
from wavesmith.data.formats.audacity import audacity_text
from wavesmith.data.formats.raven import raven_text
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import write_bytes, write_csv
from wavesmith.inference.inputs import listed_ids, run_inputs
from wavesmith.output_folders import refuse_inside
from wavesmith.outputs import OutputKind, claim_file, is_as_written, note_as_written
from wavesmith.text import amount_of
from wavesmith.timed import Annotation

if TYPE_CHECKING:
    from wavesmith.tasks.detector.model import DetectorModel

_COLUMNS = ("path", "start", "end", "label", "confidence")
_ENDINGS = (".txt", ".Table.1.selections.txt")
# People correct these files by hand, and write their own of the same form.
_UNEDITED = OutputKind("an unedited output of detect", is_as_written)
_ROWS_AT_ONCE = 10_000


def write_events(
    model: "DetectorModel", inputs: Sequence[str], out: str, threshold: float | None, verbatim: bool
) -> None:
    pipeline = model._pipeline(threshold)
    labels = model.labels
    if Path(out).suffix.lower() == ".csv":
        table = claim_file(out, _UNEDITED, inputs)
        found = run_inputs(inputs, pipeline)
        rows = (
            (name, start, end, labels[label], round(confidence, 3))
            for name, events in found.items()
            for part in np.array_split(events, len(events) // _ROWS_AT_ONCE + 1)
            for start, end, label, confidence in part.tolist()
        )
        write_csv(table, _COLUMNS, rows, verbatim)
        note_as_written(table, table.read_bytes())
    else:
        files = _claim_label_files(Path(out), inputs, pipeline.rate)
        found = run_inputs(inputs, pipeline)
        for name, events in found.items():
            marks = [Annotation(start, end, labels[label], score) for start, end, label, score in events.tolist()]
            texts = (audacity_text(marks), raven_text(marks, pipeline.rate / 2))
            for path, text in zip(files[name], texts, strict=True):
                note_as_written(path, text.encode())  # first, so that a killed command can be run again
                write_bytes(path, text.encode())
    count = sum(map(len, found.values()))
    note(f"Wrote {amount_of(count, 'events')} of {amount_of(len(found), 'recordings')} to {out}")


def _claim_label_files(folder: Path, inputs: Sequence[str], rate: int) -> dict[str, list[Path]]:
    """By id. They mirror the folders of the input."""
    if folder.is_file() or (folder.suffix and not folder.is_dir()):
        raise WavesmithError(f"--out {folder}: expected a .csv file, or a folder for label files.")
    refuse_inside(folder, inputs)
    stems = {}
    for name in listed_ids(inputs, rate):
        path = PurePath(name)
        inside = PurePath(path.name) if path.is_absolute() or ".." in path.parts or name in inputs else path
        stems[name] = inside.name if "#" in inside.name else str(inside.with_suffix(""))
    if twins := [stem for stem, count in Counter(map(str.casefold, stems.values())).items() if count > 1]:
        raise WavesmithError(f"Several recordings would have label files named {some_of(twins)}. Write a .csv file.")
    return {
        name: [claim_file(folder / f"{stem}{end}", _UNEDITED, inputs) for end in _ENDINGS]
        for name, stem in stems.items()
    }
