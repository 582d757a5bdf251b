"""`detect`: one table of events, or label files for Audacity and Raven."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from wavesmith.audio.decode import AudioFile
from wavesmith.data.formats.audacity import audacity_text
from wavesmith.data.formats.raven import raven_text
from wavesmith.data.formats.rttm import as_field
from wavesmith.data.recording import Recording
from wavesmith.digests import new_hasher
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.execution import Plan, Writer, Written
from wavesmith.inference.inputs import recording_of
from wavesmith.inference.options import DetectOptions
from wavesmith.inference.store import Store
from wavesmith.ledger import LEDGER
from wavesmith.notices import Notice
from wavesmith.operations.names import RecordingNames
from wavesmith.operations.tables import Table
from wavesmith.options import only
from wavesmith.output_folders import refuse_inside
from wavesmith.outputs import Guard, OutputRefused
from wavesmith.tasks.detector.model import DetectorModel
from wavesmith.timed import Annotation

_ENDINGS = (".txt", ".Table.1.selections.txt")
_REGIONS = ".uem"
_STORE = ".results.wavesmith"
_SAMPLE_BYTES = 16_384
_THE_USERS = ("edited", "foreign")


def plan(model: DetectorModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    work = model._detection(only(DetectOptions, options))
    writer: Writer
    if out.suffix.lower() == ".csv":
        writer = Table(out, work, ["start", "end", "label", "confidence"], _rows, options, "events")
    elif out.is_file() or (out.suffix and not out.is_dir()):
        raise WavesmithError(f"--out {out}: expected a .csv file, or a folder for label files.")
    elif options.get("verbatim"):
        raise WavesmithError("--verbatim applies only to a CSV file.")
    else:
        refuse_inside(out, inputs)
        # Beside other recordings, a label file could pass for theirs.
        if any(out.glob("[!.]*")) and not ((out / _STORE).is_file() or (out / LEDGER).is_file()):
            raise WavesmithError(f"{out}: holds other work. Choose a new or empty folder for --out.")
        writer = LabelFiles(out, work, RecordingNames(inputs))
    return work.plan(inputs, writer, options.get("channel"))


def _rows(events: list[Annotation]) -> Iterator[list[object]]:
    return ([start, end, label, round(confidence, 3)] for start, end, label, confidence in events)


@dataclass
class LabelFiles(Writer):
    """Two files for each audio file, with the events of all its segments and channels. They mirror the folders."""

    out: Path
    work: AudioWork[list[Annotation]]
    names: RecordingNames

    @property
    def store_path(self) -> Path:
        return self.out / _STORE

    def files(self, store: Store) -> Iterator[str]:
        stems = (f"{self.out}/{self.names.of_file(recording_of(item))}" for item in store.items())
        return (stem + ending for stem in stems for ending in _ENDINGS)

    def claim(self, store: Store, guard: Guard) -> None:
        owners: dict[int, int] = {}  # Hashes keep this small for millions of files.
        for recording in map(recording_of, store.items()):
            name = self.names.of_file(recording)
            if owners.setdefault(hash(name.casefold()), hash(recording.path)) != hash(recording.path):
                raise WavesmithError(f"Several recordings would have label files named {name}. Write a .csv file.")
            self._corrected(recording, _owners(recording), guard)

    def write(self, store: Store, guard: Guard) -> Written:
        count = 0
        kept = []
        for _, members in groupby(self.work.results(store, by_file=True), lambda result: result[0].path):
            heard = list(members)
            recording = heard[0][0]
            events = sorted((event for _, own in heard for event in own), key=lambda event: event.start)
            texts = dict(
                zip(_ENDINGS, (audacity_text(events), raven_text(events, self.work.method.rate / 2)), strict=True)
            )
            if all(part.is_segment for part, _ in heard):
                texts[_REGIONS] = "".join(_region_line(part) for part, _ in heard)
            owners = _owners(recording)
            if corrected := self._corrected(recording, owners, guard) or self._write(recording, owners, texts, guard):
                kept.append(corrected)
            else:
                count += len(events)
        for recording in map(recording_of, store.failed_groups()):
            owners = _owners(recording)
            if not self._corrected(recording, owners, guard):
                self._write(recording, owners, {}, guard)
        advice = f"Label files that you have written or corrected are kept, for {len(kept):,} recording(s)"
        return Written(count, "events", [Notice("kept", f"{advice}: {some_of(kept)}")] if kept else [])

    def _path(self, recording: Recording, ending: str) -> Path:
        return self.out / f"{self.names.of_file(recording)}{ending}"

    def _corrected(self, recording: Recording, owners: list[str], guard: Guard) -> Path | None:
        """Either of its files, if the user has changed it. Then both stay as they are."""
        corrected = None
        for path in (self._path(recording, ending) for ending in _ENDINGS):
            try:
                guard.claim(path, *owners)
            except OutputRefused as refusal:
                if refusal.reason not in _THE_USERS:
                    raise
                corrected = path
        return corrected

    def _write(self, recording: Recording, owners: list[str], texts: dict[str, str], guard: Guard) -> Path | None:
        """Those with no text are out of date, and go. Returns a file that the user saved at this very moment."""
        try:
            for ending in (*_ENDINGS, _REGIONS):
                if ending in texts:
                    guard.write(self._path(recording, ending), texts[ending], *owners)
                else:
                    guard.remove(self._path(recording, ending), *owners)
        except OutputRefused as refusal:
            if refusal.reason not in _THE_USERS:
                raise
            return Path(refusal.path)
        return None


def _owners(recording: Recording) -> list[str]:
    """A recording that has changed is known by its path, and one that has moved by samples of its bytes."""
    try:
        with Path(recording.path).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            hasher = new_hasher(b"%d" % size)
            for third in range(3):
                file.seek(size * third // 3)
                hasher.update(file.read(_SAMPLE_BYTES))
    except OSError:
        return [recording.path]
    return [recording.path, hasher.hexdigest()]


def _region_line(segment: Recording) -> str:
    """In a UEM file, which tells training that the rest of the recording was not heard."""
    header = AudioFile(Path(segment.path)).header()
    first, end = segment.span(header.rate, header.rate)
    seconds = header.seconds if end is None else end / header.rate
    return f"{as_field(Path(segment.path).stem)} 1 {first / header.rate:.6f} {seconds:.6f}\n"
