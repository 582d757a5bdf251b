"""A model's method as work for the runner, and the three ways to ask for it: one recording, many, or a file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from wavesmith.audio.clips import Audio, Clip, one_channel, open_audio
from wavesmith.console import warn
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.recording import Problem, Recording
from wavesmith.errors import AudioError
from wavesmith.inference.execution import Plan, Writer, complete
from wavesmith.inference.inputs import list_items, read_clips, recording_of
from wavesmith.inference.pipeline import Method
from wavesmith.inference.runtime import opened
from wavesmith.inference.store import Store, open_store
from wavesmith.inference.work import Codec, Findings, Item, Outcome
from wavesmith.models.card import Card
from wavesmith.notices import Notice

T = TypeVar("T")


class Results(dict[str, T]):
    """A result for each usable recording, by id."""

    problems: list[Problem]
    """The recordings that were left out, each with its `id`, `kind` and `cause`."""
    warnings: list[Notice]

    def __init__(self, results: Mapping[str, T], findings: Findings) -> None:
        super().__init__(results)
        self.problems = findings.problems
        self.warnings = findings.notices


@dataclass
class AudioWork(Generic[T]):
    card: Card
    method: Method[T]
    codec: Codec[T]
    settings: Mapping[str, object] = field(default_factory=dict)
    """All that a result depends on, besides the model and the recording."""
    notices: Sequence[Notice] = ()
    """Those that hold for every result."""
    takes_silence: bool = False
    """Whether a silent recording has a result, and is no problem."""
    review: Callable[[Iterable[T]], Sequence[Notice]] | None = None
    """Gives the warnings that only all the results together can show."""

    def open(self) -> None:
        opened(self.method.runtime)

    def outcomes(self, items: Sequence[Item]) -> Iterator[Outcome]:
        for clip, result in self.method.attempt(self.clips(items)):
            if isinstance(result, AudioError):
                yield Outcome(kind=result.kind, cause=result.cause)
            else:
                yield Outcome(self.codec.encode(result), clip.warnings)

    def clips(self, items: Iterable[Item]) -> Iterator[Clip]:
        return read_clips(
            items, self.card.sample_rate, self.card.least_rate, self.takes_silence, self.card.sensor_scale
        )

    def of_one(self, audio: Audio, sample_rate: int, channel: int | None = None) -> T:
        """`sample_rate` is that of bare samples."""
        card = self.card
        clip = one_channel(
            open_audio(audio, sample_rate, card.sample_rate, card.least_rate, card.sensor_scale), channel
        )
        clip.notices.extend(self.notices)
        return self.method.run([clip])[0]

    def of_all(self, inputs: Sequence[Data], channel: int | None = None) -> Results[T]:
        findings = Findings()
        return self.of_items(self._items(list(map(as_source, inputs)), findings, channel), findings)

    def of_items(self, items: Iterable[Item], findings: Findings) -> Results[T]:
        with open_store(None, None) as store:
            store.add(items)
            complete(self, store, findings)
            reviewed = self.reviewed(store)
            warn(*reviewed)
            findings.notices += reviewed
            return Results({recording.id: result for recording, result in self.results(store)}, findings)

    def reviewed(self, store: Store) -> Sequence[Notice]:
        return self.review(result for _, result in self.results(store)) if self.review else []

    def plan(
        self, inputs: Sequence[str | Path], writer: Writer, channel: int | None = None, keep_cells: bool = False
    ) -> Plan:
        return Plan(self, self.settings, lambda findings, _: self._items(inputs, findings, channel, keep_cells), writer)

    def results(self, store: Store, by_file: bool = False) -> Iterator[tuple[Recording, T]]:
        return ((recording_of(item), self.codec.decode(parts)) for item, parts in store.results(by_file))

    def _items(
        self, inputs: Sequence[str | Path], findings: Findings, channel: int | None, keep_cells: bool = False
    ) -> Iterator[Item]:
        findings.notices += self.notices
        return list_items(inputs, findings, self.card.sample_rate, channel, keep_cells, self.card.sensor_scale)
