"""`diarize --transcript`: the text of each recording, with its speakers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wavesmith.apps.diarization.results import Diarization
from wavesmith.apps.exchange.sheets import Mark, Sheet
from wavesmith.apps.exchange.transcripts import SUFFIXES, Transcript
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.execution import Written
from wavesmith.inference.inputs import recording_of
from wavesmith.inference.store import Store
from wavesmith.notices import Notice
from wavesmith.operations.names import RecordingNames
from wavesmith.operations.timed_outputs import LabelWriter, MarkTable
from wavesmith.outputs import Guard, OutputRefused


@dataclass
class Transcripts:
    source: Path
    """One file, or a folder."""
    names: RecordingNames
    notices: list[Notice] = field(default_factory=list)

    def path_for(self, recording: Recording) -> Path:
        if not self.source.is_dir():
            return self.source
        name = self.names.of_file(recording)
        stems = (name, name + Path(recording.path).suffix)
        paths = [self.source / f"{stem}{suffix}" for suffix in SUFFIXES for stem in stems]
        if found := next(filter(Path.is_file, paths), None):
            return found
        raise WavesmithError(f"--transcript {self.source}: has no {name}.json, .srt or .vtt for {recording.id}.")

    def paths(self, store: Store) -> list[Path]:
        return [self.path_for(recording_of(item)) for item in store.items()]

    def check(self, store: Store, outputs: Sequence[str | Path]) -> None:
        """Each is read before the work, so that a faulty one costs no time."""
        paths = self.paths(store)
        if len(set(paths)) < len(paths):
            raise WavesmithError(
                f"--transcript {self.source}: a transcript belongs to one whole recording. For several, give a folder "
                "of transcripts that are named like them."
            )
        real = {path.resolve() for path in paths}
        for out in outputs:
            if Path(out).resolve() in real:
                raise OutputRefused(out, "input")
        for path in paths:
            Transcript(path)

    def attributed(self, recording: Recording, found: Diarization) -> tuple[list[Mark], Any]:
        path = self.path_for(recording)
        transcript = Transcript(path)
        marks = transcript.attribute(found.turns)
        if transcript.last_start > found.end + 1:
            text = f"{path}: goes on after {recording.id} ends, at {found.end:.1f} s. Is it this recording's?"
            self.notices.append(Notice("transcript", text))
        elif unnamed := [f"{mark.start:.1f} s" for mark in marks if not mark.label]:
            text = f"{path}: no speech was found near the text at {some_of(unnamed)}, so that has no speaker."
            self.notices.append(Notice("transcript", text))
        return marks, transcript.document


@dataclass(kw_only=True)
class TranscriptTable(MarkTable[Diarization]):
    transcripts: Transcripts

    def files(self, store: Store) -> list[str | Path]:
        return [*super().files(store), *self.transcripts.paths(store)]

    def claim(self, store: Store, guard: Guard) -> None:
        self.transcripts.check(store, [])
        super().claim(store, guard)

    def write(self, store: Store, guard: Guard) -> Written:
        written = super().write(store, guard)
        return written._replace(notices=[*written.notices, *self.transcripts.notices])

    def _marks(self, recording: Recording, result: Diarization) -> list[Mark]:
        return self.transcripts.attributed(recording, result)[0]


@dataclass(kw_only=True)
class TranscriptFiles(LabelWriter[Diarization]):
    transcripts: Transcripts

    def files(self, store: Store) -> Iterator[str | Path]:
        yield from super().files(store)
        yield from self.transcripts.paths(store)

    def claim(self, store: Store, guard: Guard) -> None:
        self.transcripts.check(store, list(super().files(store)))
        super().claim(store, guard)

    def write(self, store: Store, guard: Guard) -> Written:
        written = super().write(store, guard)
        return written._replace(notices=[*written.notices, *self.transcripts.notices])

    def _sheet(self, results: Sequence[tuple[Recording, Diarization]]) -> Sheet:
        marks, document = self.transcripts.attributed(*results[0])
        return super()._sheet(results)._replace(marks=marks, transcript=document)
