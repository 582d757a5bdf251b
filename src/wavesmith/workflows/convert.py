"""`convert`: a table of events or turns as other tools' label files, and those files as a table again."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from wavesmith.apps.diarization.evaluation import recording_name
from wavesmith.apps.exchange.options import ConvertOptions
from wavesmith.apps.exchange.reading import SUFFIXES
from wavesmith.apps.exchange.returning import Returned, read_returned
from wavesmith.apps.exchange.sheets import Mark, Sheet, has_turns
from wavesmith.apps.exchange.writing import EDITORS, label_files, named_sheets
from wavesmith.console import note, warn
from wavesmith.data.coverage import coverage_of
from wavesmith.data.formats.decisions import decisions_path
from wavesmith.data.formats.heard import write_heard
from wavesmith.data.formats.results import Results, Row
from wavesmith.data.formats.rttm import rttm_text
from wavesmith.data.formats.source_paths import SOURCE_PATH, source_path_of
from wavesmith.data.formats.tables import column_name
from wavesmith.data.formats.verdicts import parse_verdict
from wavesmith.data.result_tables import read_any_results
from wavesmith.errors import WavesmithError
from wavesmith.files import write_rows
from wavesmith.notices import Notice
from wavesmith.operations.timed_outputs import refuse_verbatim, sheets_of
from wavesmith.options import check_options
from wavesmith.outputs import Guard, is_as_written
from wavesmith.text import amount_of
from wavesmith.timed import Annotation


class Converted(TypedDict):
    recordings: int
    """The number of audio files, with those that have no event."""
    rows: int
    """The events or turns that were written."""
    warnings: list[Notice]


def convert(source: Path, out: Path, options: ConvertOptions) -> Converted:
    check_options(ConvertOptions, options)
    if not source.exists():
        raise WavesmithError(f"{source}: no such file or folder.")
    recordings = Path(options["recordings"] or "") if options.get("recordings") else None
    if recordings and not recordings.exists():
        raise WavesmithError(f"--recordings {recordings}: no such file or folder.")
    if source.is_dir() or source.suffix.lower() in SUFFIXES:
        read = read_returned(source, recordings, options.get("label_column"))
    elif options.get("label_column"):
        raise WavesmithError("--label-column applies only to label files.")
    else:
        read = _read_table(source, recordings)
    inputs = [source, *filter(None, [recordings])]
    guard = Guard([*inputs, decisions_path(source.absolute())], bool(options.get("overwrite")), read.is_corrected)
    formats = (*EDITORS, "srt", "vtt")
    target = label_files(
        out, options.get("format"), inputs, read.columns, read.facts, tables=(".csv", ".rttm"), formats=formats
    )
    count = sum(len(sheet.marks) for sheet in read.sheets)
    if out.suffix.lower() != ".csv":
        refuse_verbatim(options)
    if target:
        target.claim(named_sheets(read.sheets), guard)
        count, kept = target.write(read.sheets, guard)
        read.warnings += kept
    elif out.suffix.lower() == ".rttm":
        _write_rttm(out, read.sheets, guard)
    else:
        with guard.writing(out) as file:
            write_rows(file, ["path", *read.columns, SOURCE_PATH], _rows(read), bool(options.get("verbatim")))
            write_heard(out, (part for sheet in read.sheets for part in sheet.parts), **read.facts)
    warn(*read.warnings)
    unit = "turns" if has_turns(read.columns) else "events"
    note(f"Wrote {amount_of(count, unit)} of {amount_of(len(read.sheets), 'recordings')} to {out}")
    return Converted(recordings=len(read.sheets), rows=count, warnings=read.warnings)


def _read_table(path: Path, recordings: Path | None) -> Returned:
    """With the corrections of its review."""
    review = read_any_results(path, recordings)
    results = review.results
    if not results.has_times:
        raise WavesmithError(f"{path}: has no start and end. Label files hold timed events or turns.")
    coverage = coverage_of(results, recordings)
    columns = [name for name in map(column_name, results.header) if name not in ("", "path", SOURCE_PATH)]
    own_columns = ("start", "end", results.label_column, results.score_column)
    marks = defaultdict(list)
    for row in review.corrected():
        if row.start is not None and row.end is not None and _is_event(row, results):
            recording = coverage.locate(row)
            cells = {name: row.cells[name] for name in columns if name not in own_columns and row.cells.get(name)}
            marks[recording.path].append(Mark(row.start, row.end, row.label, row.score, recording.channel, cells))
    if not coverage.is_whole:
        text = f"{path}: has no record of the recordings in which nothing was found. --recordings adds them."
        coverage.warnings.append(Notice("recordings", text))
    is_corrected = bool(review.decisions) or not is_as_written(results.path)
    return Returned(sheets_of(coverage.heard, marks), columns, coverage.facts, coverage.warnings, is_corrected)


def _is_event(row: Row, results: Results) -> bool:
    """A table of windows has rows in which nothing was found too."""
    if results.kind == "anomalies":
        return parse_verdict(row.cells["anomalous"], str(results.path)) == "yes"
    return bool(row.label) or results.kind in ("hits", "turns")


def _rows(read: Returned) -> Iterator[list[object]]:
    """A row with no times says that its recording has no event, which training needs to know."""
    for sheet in read.sheets:
        parts = [part.recording for part in sheet.parts]
        for mark in sheet.marks:
            holding = [part for part in parts if part.start <= mark.start < (part.end or float("inf"))] or parts
            part = min(holding, key=lambda own: own.channel != mark.channel)
            yield [part.id, *mark.row(read.columns), mark.source_in(part)]
        for part in parts if not sheet.marks else ():
            yield [part.id, *[""] * len(read.columns), source_path_of(part, with_span=False)]


def _write_rttm(out: Path, sheets: list[Sheet], guard: Guard) -> None:
    names = [recording_name(sheet.name) for sheet in sheets]
    if len(set(names)) < len(names):
        raise WavesmithError(f"--out {out}: several recordings would share a name in an RTTM file. Write a CSV.")
    turns = [
        Annotation(mark.start, mark.end, mark.label, recording=name)
        for name, sheet in zip(names, sheets, strict=True)
        for mark in sheet.marks
    ]
    guard.write(out, rttm_text(turns))
