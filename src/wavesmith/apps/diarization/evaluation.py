"""The diarization error rate on a folder of recordings with RTTM files, or on a reviewed table of turns."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import TypedDict, TypeVar

import numpy as np

from wavesmith.apps.diarization.results import Diarization
from wavesmith.apps.diarization.reviewed import reviewed_reference
from wavesmith.audio.decode import AUDIO_SUFFIXES, SAMPLE_RATE
from wavesmith.console import note, warn
from wavesmith.data.formats.confirmed import is_reviewed_table
from wavesmith.data.formats.rttm import as_field, read_rttm, read_uem
from wavesmith.data.recording import Problem, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.audio_work import AudioWork, Results
from wavesmith.inference.inputs import items_of, list_items, recording_of
from wavesmith.inference.loaded_model import ProblemEntry, problem_entries
from wavesmith.inference.own_output import UNEDITED, copy_warnings, unedited
from wavesmith.inference.work import Findings
from wavesmith.metrics.diarization import DiarizationErrors, diarization_errors, total_errors
from wavesmith.notices import Notice
from wavesmith.outputs import is_as_written
from wavesmith.timed import Annotation

T = TypeVar("T")

_FEWEST_FOR_AN_INTERVAL = 5
_RESAMPLES = 2000
_ROUNDING = 0.002
"""The seconds by which writing a turn can move its two edges."""


class RecordingErrors(TypedDict):
    der: float
    """The diarization error rate."""
    speech_seconds: float
    """The reference's speaker time."""
    speakers: int
    """The number in the reference."""
    speakers_found: int
    """The number that `diarize` found."""


class DiarizationEvaluation(TypedDict):
    task: str
    der: float
    """The diarization error rate: the sum of `missed`, `false_alarm` and `confusion`."""
    der_interval: list[float] | None
    """95%, by resampling recordings. None if they are too few."""
    missed: float
    """Speech that was not found, as a share of `speech_seconds`."""
    false_alarm: float
    """Speech that was found where there is none, as such a share."""
    confusion: float
    """Speech that was given to the wrong speaker, as such a share."""
    collar: float
    """The seconds left unscored on each side of a reference boundary."""
    speech_seconds: float
    """The reference's speaker time."""
    recordings: int
    right_counts: int
    """The recordings in which the right number of speakers was found."""
    by_recording: dict[str, RecordingErrors]
    """The figures of each one, by id."""
    warnings: list[str]
    problems: list[ProblemEntry]


def recording_name(identifier: str) -> str:
    """As an RTTM file has it: the id without its extension."""
    suffix = PurePosixPath(identifier).suffix
    return as_field(identifier.removesuffix(suffix) if suffix.lower() in AUDIO_SUFFIXES else identifier)


def files_ending(suffix: str, folder: Path) -> list[Path]:
    pattern = "[!.]*" + "".join(f"[{letter}{letter.upper()}]" for letter in suffix)
    return sorted(path for path in folder.rglob(pattern) if path.is_file())


def evaluate(work: AudioWork[Diarization], folder: Path, collar: float) -> DiarizationEvaluation:
    if not 0 <= collar < math.inf:
        raise WavesmithError(f"The collar is a number of seconds from 0 up, not {collar}.")
    findings = Findings()
    if is_reviewed_table(folder):
        recordings, references, regions = reviewed_reference(folder)
        items = list(items_of(((recording, None) for recording in recordings), findings))
        warnings: list[str] = [
            Notice("verdicts", f"{folder}: only its judged turns are scored, so missed speech may not show.")
        ]
        warn(*warnings)
        return _scored(work.of_items(items, findings), references, regions, collar, warnings, folder)
    rttms = files_ending(".rttm", folder)
    if own := [path for path in rttms if is_as_written(path)]:
        if own == rttms:
            raise unedited(own[0])
        rttms = [path for path in rttms if path not in own]
    if not rttms:
        raise WavesmithError(f"{folder}: is not a folder with RTTM files, which say who speaks when in its recordings.")
    items = list(list_items([folder], findings, SAMPLE_RATE))
    recordings = list(map(recording_of, items))
    problems = findings.problems
    references = by_recording(rttms, read_rttm, recordings, problems)
    regions = by_recording(files_ending(".uem", folder), read_uem, recordings, [])
    chosen = [recording for recording in recordings if recording.id in references]
    if not chosen:
        named = some_of(problem.id for problem in problems)
        raise WavesmithError(f"{folder}: holds no audio file with a name that its RTTM files give: {named}.")
    warnings = [Notice("own_output", f"{path}: {UNEDITED}, so it was not read.") for path in own]
    if left_out := [recording.id for recording in recordings if recording.id not in references]:
        warnings.append(f"No RTTM file speaks of {some_of(left_out)}: {len(left_out):,} recording(s) left out.")
    if regions and (whole := [recording.id for recording in chosen if recording.id not in regions]):
        warnings.append(f"No UEM file speaks of {some_of(whole)}: scored from start to end.")
    note(f"Measuring diarization against {some_of((path.name for path in rttms), 3)}")
    warn(*warnings)
    results = work.of_items((item for item in items if item.id in references), findings)
    return _scored(results, references, regions, collar, warnings, folder)


def _scored(
    results: Results[Diarization],
    references: dict[str, list[Annotation]],
    regions: dict[str, list[Annotation]],
    collar: float,
    warnings: list[str],
    folder: Path,
) -> DiarizationEvaluation:
    errors = {}
    entries = {}
    for name, result in results.items():
        reference = references[name]
        if (last := max((turn.end for turn in reference), default=0)) > result.end + 1 and name not in regions:
            warnings.append(f"{name}: ends at {result.end:.1f} s, and its reference at {last:.1f} s. Do they match?")
            warn(warnings[-1])
        errors[name] = diarization_errors(reference, result.turns, regions.get(name), collar)
        scored = regions.get(name, [Annotation(0, math.inf)])
        speakers, found = (
            len({turn.speaker for turn in turns if any(turn.start < end and start < turn.end for start, end in scored)})
            for turns in (reference, result.turns)
        )
        entries[name] = RecordingErrors(
            der=errors[name].rate, speech_seconds=errors[name].speech, speakers=speakers, speakers_found=found
        )
    copied = copy_warnings([name for name, result in results.items() if _is_copy(references[name], result.turns)])
    warn(*copied)
    warnings += copied
    total = total_errors(errors.values())
    if not total.speech:
        raise WavesmithError(f"{folder}: its turns have no speech in the regions that are scored.")
    return DiarizationEvaluation(
        task="diarization",
        der=total.rate,
        der_interval=_interval(list(errors.values())),
        missed=total.missed / total.speech,
        false_alarm=total.false_alarm / total.speech,
        confusion=total.confusion / total.speech,
        collar=collar,
        speech_seconds=total.speech,
        recordings=len(entries),
        right_counts=sum(entry["speakers"] == entry["speakers_found"] for entry in entries.values()),
        by_recording=entries,
        warnings=warnings + results.warnings,
        problems=problem_entries(results.problems),
    )


def _is_copy(reference: Sequence[Annotation], found: Sequence[Annotation]) -> bool:
    """A reference whose speakers were corrected has the same times, and is no copy."""
    errors = diarization_errors(reference, found, None, 0)
    return len(found) > 1 and errors.missed + errors.false_alarm + errors.confusion < _ROUNDING * len(found)


def by_recording(
    files: Sequence[Path],
    read: Callable[[Path], dict[str, list[T]]],
    recordings: Sequence[Recording],
    problems: list[Problem],
) -> dict[str, list[T]]:
    """A name is a recording's id, or its file's name, with or without the extension.

    A file about one recording, or an empty one, may instead lie beside its audio under the same name.
    """
    named = defaultdict(list)
    beside = defaultdict(list)
    for recording in recordings:
        forms = (recording.id, PurePosixPath(recording.id).name)
        for name in {as_field(form) for form in forms} | {recording_name(form) for form in forms}:
            named[name].append(recording.id)
        beside[Path(recording.path).with_suffix("")].append(recording.id)
    found: dict[str, list[T]] = {}
    origins: dict[str, Path] = {}
    for file in files:
        content = read(file)
        siblings = beside[file.parent.resolve() / file.stem] if len(content) <= 1 else []
        for name, entries in (content or {file.stem: []}).items():
            matches = [match for match in named[name] if match in siblings] or named[name] or siblings
            if len(matches) > 1:
                raise WavesmithError(f"{file}: {name} could be any of {some_of(matches)}. Keep one, or rename them.")
            if not matches:
                problems.append(Problem(name, "missing", f"is in {file.name}, and no audio file has that name"))
            elif origins.setdefault(matches[0], file) != file:
                raise WavesmithError(f"{origins[matches[0]]} and {file} both describe {matches[0]}. Move one away.")
            else:
                found.setdefault(matches[0], []).extend(entries)
    return found


def _interval(errors: Sequence[DiarizationErrors]) -> list[float] | None:
    if len(errors) < _FEWEST_FOR_AN_INTERVAL:
        return None
    table = np.array(errors)
    random = np.random.default_rng(0)
    totals = (table[random.integers(len(table), size=len(table))].sum(0) for _ in range(_RESAMPLES))
    return np.percentile([DiarizationErrors(*total).rate for total in totals], (2.5, 97.5)).tolist()
