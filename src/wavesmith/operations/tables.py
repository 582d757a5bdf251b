"""Results as a CSV file. Its last column finds each row's audio, so that the table can be given back as an input."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from wavesmith.data.formats.heard import Heard, record_path, write_heard
from wavesmith.data.formats.source_paths import SOURCE_PATH, source_path_of
from wavesmith.data.recording import Recording
from wavesmith.data.sheet_columns import sheet_columns
from wavesmith.errors import WavesmithError
from wavesmith.files import spreadsheet_cell, write_rows
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.execution import Writer, Written
from wavesmith.inference.inputs import recording_of
from wavesmith.inference.store import Store
from wavesmith.notices import Notice
from wavesmith.outputs import Guard

T = TypeVar("T")
_ESCAPED = "Some cells got an apostrophe, so that a spreadsheet will not run them. --verbatim leaves it out."


@dataclass
class Table(Writer, Generic[T]):
    out: Path
    work: AudioWork[T]
    columns: Sequence[str]
    """Those after `path`."""
    rows: Callable[[T], Iterable[Sequence[object]]]
    """A recording's cells for those."""
    options: Mapping[str, Any]
    unit: str = "rows"

    def files(self, store: Store) -> list[str | Path]:
        return [self.out, record_path(self.out)]

    def claim(self, store: Store, guard: Guard) -> None:
        if self.options.get("keep_columns") and not any(recording_of(item).cells for item in store.items()):
            raise WavesmithError("--keep-columns: none of the inputs is a manifest.")
        guard.claim(self.out)

    def write(self, store: Store, guard: Guard) -> Written:
        verbatim = bool(self.options.get("verbatim"))
        header = ["path", *self.columns, SOURCE_PATH]
        kept = {}
        if self.options.get("keep_columns"):
            kept = sheet_columns(header, ((recording.cells, row) for recording, row in self._own_rows(store)))
        count = 0
        has_escaped = False

        def rows() -> Iterator[list[object]]:
            nonlocal count, has_escaped
            for recording, row in self._own_rows(store):
                sheet = dict(recording.cells)
                count += 1
                has_escaped |= any(isinstance(cell, str) and spreadsheet_cell(cell) != cell for cell in row[:-1])
                yield [*row[:-1], *(sheet.get(name, "") for name in kept), row[-1]]

        with guard.writing(self.out) as file:
            write_rows(file, [*header[:-1], *kept.values(), SOURCE_PATH], rows(), verbatim)
            write_heard(self.out, (Heard.of(recording_of(item)) for item, _ in store.results()))
        escaped = [Notice("escaped", _ESCAPED)] if has_escaped and not verbatim else []
        return Written(count, self.unit, [*escaped, *self.work.reviewed(store)])

    def _own_rows(self, store: Store) -> Iterator[tuple[Recording, list[object]]]:
        for recording, result in self.work.results(store):
            source = source_path_of(recording, with_span="start" not in self.columns)
            for cells in self.rows(result):
                yield recording, [recording.id, *cells, source]
