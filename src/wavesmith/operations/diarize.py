"""`diarize`: who speaks when, as a table, as RTTM or as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from wavesmith.apps.diarization.diarizer import diarization_work
from wavesmith.apps.diarization.evaluation import recording_name
from wavesmith.apps.diarization.results import Diarization
from wavesmith.data.formats.rttm import as_fields, rttm_text
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.execution import FileWriter, Plan, Writer, Written
from wavesmith.inference.inputs import recording_of
from wavesmith.inference.options import DiarizeOptions
from wavesmith.inference.store import Store
from wavesmith.operations.names import RecordingNames
from wavesmith.operations.tables import Table
from wavesmith.options import only
from wavesmith.outputs import Guard
from wavesmith.tasks.speaker.model import SpeakerModel


def plan(model: SpeakerModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    suffix = out.suffix.lower()
    if suffix not in (".rttm", ".csv", ".html"):
        raise WavesmithError(f"--out {out}: must end in .rttm, .csv or .html.")
    if options.get("verbatim") and suffix != ".csv":
        raise WavesmithError("--verbatim applies only to a CSV file.")
    work = diarization_work(model, only(DiarizeOptions, options))
    writer: Writer
    if suffix == ".csv":
        writer = Table(out, work, ["start", "end", "speaker"], lambda found: map(list, found.turns), options, "turns")
    elif suffix == ".rttm":
        as_fields(options["gallery"].people if "gallery" in options else ())
        writer = Rttm(out, work, RecordingNames(inputs))
    else:
        writer = FileWriter(out, partial(_fill_page, work, RecordingNames(inputs)))
    return work.plan(inputs, writer)


@dataclass
class Rttm(Writer):
    out: Path
    work: AudioWork[Diarization]
    names: RecordingNames

    def claim(self, store: Store, guard: Guard) -> None:
        owners: dict[str, str] = {}
        for recording in map(recording_of, store.items()):
            name = recording_name(self.names.of(recording))
            if (other := owners.setdefault(name, recording.id)) != recording.id:
                raise WavesmithError(
                    f"{other}, {recording.id} would share the name {name} in an RTTM file. Write a CSV, or rename."
                )
        super().claim(store, guard)

    def write(self, store: Store, guard: Guard) -> Written:
        count = 0
        with guard.writing(self.out) as file:
            for recording, found in self.work.results(store):
                name = recording_name(self.names.of(recording))
                # Scoring tools would take each channel for a recording of its own.
                turns = (replace(turn, recording=name, channel=None) for turn in found.turns)
                file.write(rttm_text(turns).encode(errors="replace"))
                count += len(found.turns)
        return Written(count, "turns")


def _fill_page(work: AudioWork[Diarization], names: RecordingNames, file: BinaryIO, store: Store) -> Written:
    from wavesmith.apps.diarization.page import Page

    page = Page()
    clips = work.clips(item for item, _ in store.results())
    for (recording, found), clip in zip(work.results(store), clips, strict=True):
        page.add(names.of(recording), found, clip)
    left_out = [f"{problem.id} was left out: {problem.cause}." for problem in store.problems()]
    file.write(page.html([*dict.fromkeys(store.notices()), *left_out]).encode(errors="replace"))
    return Written(sum(len(found.turns) for found in page.results.values()), "turns")
