"""`diarize`: who speaks when, as a table, RTTM, a page, label files or subtitles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from wavesmith.apps.diarization.diarizer import diarization_work
from wavesmith.apps.diarization.evaluation import recording_name
from wavesmith.apps.diarization.results import Diarization
from wavesmith.apps.exchange.sheets import TEXT, Mark
from wavesmith.apps.exchange.texts import ENDINGS
from wavesmith.apps.exchange.writing import label_files
from wavesmith.data.formats.rttm import as_fields, rttm_text
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.execution import FileWriter, Plan, Writer, Written
from wavesmith.inference.inputs import recording_of
from wavesmith.inference.options import DiarizeOptions
from wavesmith.inference.store import Store
from wavesmith.operations.names import RecordingNames
from wavesmith.operations.timed_outputs import LabelWriter, MarkTable, marks_of, refuse_verbatim
from wavesmith.operations.transcripts import TranscriptFiles, Transcripts, TranscriptTable
from wavesmith.options import only
from wavesmith.outputs import Guard
from wavesmith.tasks.speaker.model import SpeakerModel

_TABLES = (".rttm", ".csv", ".html")


def plan(model: SpeakerModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    suffix = out.suffix.lower()
    transcripts = _transcripts(options, suffix, inputs)
    columns = ["start", "end", "speaker", *([TEXT] if transcripts else [])]
    target = label_files(out, options.get("format"), inputs, columns, {}, tables=_TABLES, formats=list(ENDINGS))
    if suffix != ".csv":
        refuse_verbatim(options)
    if target and "json" in target.formats and not transcripts:
        raise WavesmithError(f"--out {out}: JSON is a transcript with its speakers, so it needs --transcript.")
    work = diarization_work(model, only(DiarizeOptions, options))
    writer: Writer
    if target and transcripts:
        writer = TranscriptFiles(target, work, _marks, RecordingNames(inputs), "cues", transcripts=transcripts)
    elif target:
        writer = LabelWriter(target, work, _marks, RecordingNames(inputs), "turns")
    elif transcripts:
        writer = TranscriptTable(out, work, columns, _marks, options, "cues", transcripts=transcripts)
    elif suffix == ".csv":
        writer = MarkTable(out, work, columns, _marks, options, "turns")
    elif suffix == ".rttm":
        as_fields(options["gallery"].people if "gallery" in options else ())
        writer = Rttm(out, work, RecordingNames(inputs))
    else:
        writer = FileWriter(out, partial(_fill_page, work, RecordingNames(inputs)))
    return work.plan(inputs, writer)


def _marks(found: Diarization) -> list[Mark]:
    return marks_of(found.turns)


def _transcripts(options: Mapping[str, Any], suffix: str, inputs: Sequence[str | Path]) -> Transcripts | None:
    if not options.get("transcript"):
        return None
    if suffix in (".rttm", ".html", ".txt") or options.get("format") in ("audacity", "raven"):
        raise WavesmithError(
            "--transcript needs an output that holds text: .srt, .vtt, .json, .csv, .eaf or .TextGrid."
        )
    return Transcripts(Path(options["transcript"]), RecordingNames(inputs))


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
