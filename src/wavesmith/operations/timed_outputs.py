"""Events and turns as a table, or as the label files of other tools."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, Generic, TypeVar

from wavesmith.apps.exchange.sheets import Mark, Sheet
from wavesmith.apps.exchange.writing import STORE, LabelFiles, Named
from wavesmith.data.formats.heard import Heard, record_path
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.execution import Writer, Written
from wavesmith.inference.inputs import recording_of
from wavesmith.inference.store import Store
from wavesmith.inference.work import Item
from wavesmith.operations.names import RecordingNames
from wavesmith.operations.tables import Table
from wavesmith.outputs import Guard
from wavesmith.timed import Annotation

T = TypeVar("T")


def marks_of(found: Iterable[Annotation]) -> list[Mark]:
    return [Mark(own.start, own.end, own.name, own.score, own.channel) for own in found]


def sheets_of(heard: Sequence[Heard], marks: Mapping[str, list[Mark]]) -> list[Sheet]:
    """One for each audio file. `marks` are by its path."""
    files: dict[str, list[Heard]] = {}
    for part in heard:
        files.setdefault(part.recording.path, []).append(part)
    names = RecordingNames(list({part.path: None for part in heard if Path(part.path).is_absolute()}))
    return [Sheet(names.of_file(parts[0].recording), parts, marks.get(path, [])) for path, parts in files.items()]


def refuse_verbatim(options: Mapping[str, Any]) -> None:
    if options.get("verbatim"):
        raise WavesmithError("--verbatim applies only to a CSV file.")


class MarkTable(Table[T]):
    """Its `rows` are marks, each of which may have a channel of its own."""

    def _own_rows(self, store: Store) -> Iterator[tuple[Recording, list[object]]]:
        for recording, result in self.work.results(store):
            source = cache(lambda channel, own=recording: Mark(0, 0, "", channel=channel).source_in(own))
            for mark in self._marks(recording, result):
                yield recording, [recording.id, *mark.row(self.columns), source(mark.channel)]

    def _marks(self, recording: Recording, result: T) -> Iterable[Any]:
        return self.rows(result)


@dataclass
class LabelWriter(Writer, Generic[T]):
    """An audio file's label files have the marks of all its segments and channels."""

    target: LabelFiles
    work: AudioWork[T]
    marks: Callable[[T], list[Mark]]
    names: RecordingNames
    unit: str
    highest_hz: float = 0

    def __post_init__(self) -> None:
        self.out = self.target.out

    @property
    def store_path(self) -> Path:
        return self.out / STORE if self.target.is_folder else super().store_path

    def files(self, store: Store) -> Iterator[str | Path]:
        yield record_path(self.out)
        for name, _ in self._named(store.items()):
            yield from self.target.paths(name)

    def claim(self, store: Store, guard: Guard) -> None:
        self.target.claim(self._named(store.items()), guard)

    def write(self, store: Store, guard: Guard) -> Written:
        files = groupby(self.work.results(store, by_file=True), lambda result: result[0].path)
        sheets = (self._sheet(list(results)) for _, results in files)
        count, notices = self.target.write(sheets, guard, self._named(store.failed_groups()))
        return Written(count, self.unit, [*notices, *self.work.reviewed(store)])

    def _sheet(self, results: Sequence[tuple[Recording, T]]) -> Sheet:
        marks = [
            mark._replace(channel=recording.channel) if mark.channel is None else mark
            for recording, result in results
            for mark in self.marks(result)
        ]
        parts = [Heard.of(recording) for recording, _ in results]
        return Sheet(self.names.of_file(results[0][0]), parts, marks, self.highest_hz)

    def _named(self, items: Iterable[Item]) -> Iterator[Named]:
        return ((self.names.of_file(recording), recording.path) for recording in map(recording_of, items))
