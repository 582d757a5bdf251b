"""What `voices` writes: the turns as a table or as RTTM, the people as a table, and a clip of each."""

import os
import wave
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wavesmith.apps.diarization.evaluation import recording_name
from wavesmith.apps.index.records import Entry
from wavesmith.apps.recurring.results import Person
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import tracked
from wavesmith.data.formats.rttm import as_fields, rttm_text
from wavesmith.data.formats.source_paths import recording_at
from wavesmith.data.recording import Problem
from wavesmith.errors import AudioError, WavesmithError, some_of
from wavesmith.files import write_rows
from wavesmith.inference.inputs import items_of, read_clips
from wavesmith.inference.work import Findings
from wavesmith.notices import Notice
from wavesmith.outputs import Guard
from wavesmith.timed import Annotation


def write_table(
    out: Path, header: Sequence[str], rows: Iterable[Sequence[object]], guard: Guard, verbatim: bool
) -> None:
    with guard.writing(out) as file:
        write_rows(file, header, rows, verbatim)


def rttm_names(entries: Sequence[Entry], speakers: Iterable[str]) -> dict[int, str]:
    """By the recordings' numbers. A file that was indexed by itself is known by its name alone, as in `diarize`."""
    as_fields(speakers)
    owners: dict[str, Entry] = {}
    for entry in entries:
        identifier = entry.recording.id
        name = recording_name(Path(identifier).name if os.path.isabs(identifier) else identifier)  # noqa: PTH117
        if (other := owners.setdefault(name, entry)) != entry:
            raise WavesmithError(
                f"{other.source_path}, {entry.source_path} would share the name {name} in an RTTM file. Write a CSV."
            )
    return {entry.number: name for name, entry in owners.items()}


def write_rttm(out: Path, turns: Iterable[tuple[Entry, list[Annotation]]], names: dict[int, str], guard: Guard) -> None:
    with guard.writing(out) as file:
        for entry, own in turns:
            # Scoring tools would take each channel for a recording of its own.
            text = rttm_text(replace(turn, recording=names[entry.number], channel=None) for turn in own)
            file.write(text.encode(errors="replace"))


def write_clips(folder: Path, people: Sequence[Person], guard: Guard) -> list[Notice]:
    """This alone reads the archive, each file once. A recording that is out of reach costs only its own clips."""
    owners = {person.label: person for person in sorted(people, key=lambda person: person.source_path)}
    recordings = [
        recording_at(person.source_path)._replace(id=label, start=person.start, end=person.end)
        for label, person in owners.items()
    ]
    findings = Findings()
    items = items_of(((recording, None) for recording in recordings), findings)
    for clip in tracked(read_clips(items, SAMPLE_RATE, 0, True), "Clips", len(people)):
        try:
            samples = np.concatenate(list(clip.blocks)).astype(np.float32)
        except AudioError as error:
            findings.problems.append(Problem(clip.name, error.kind, error.cause))
            continue
        with guard.writing(folder / f"{clip.name}.wav") as file, wave.open(file, "wb") as sound:
            sound.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
            sound.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    failures = [f"{problem.id} ({owners[problem.id].source_path}: {problem.cause})" for problem in findings.problems]
    return [Notice("no_clip", f"There is no clip of {some_of(failures, 3)}.")] if failures else []
