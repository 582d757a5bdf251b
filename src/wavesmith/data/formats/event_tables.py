"""Tables of events with a header: DCASE's, those of one recording, and our own."""

import math
from pathlib import Path

from wavesmith.data.formats.columns import ABSENT, PATH_NAMES, ROOT, Cells, Columns, choose_columns
from wavesmith.data.formats.events import (
    ITS_OWN,
    EventFile,
    checked,
    chosen_column,
    event_time,
    may_hold_labels,
    usual_label_columns,
)
from wavesmith.data.formats.parts import part_of
from wavesmith.data.formats.published import in_usual_columns
from wavesmith.data.formats.source_paths import SOURCE_PATH, UNSURE, located, source_path_of, span_in_id
from wavesmith.data.formats.tables import Table, column_name
from wavesmith.data.formats.verdicts import VERDICT, parse_verdict
from wavesmith.data.names import MISSING, name_key
from wavesmith.data.recording import LABEL_SEPARATOR, ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import original_text
from wavesmith.notices import Notice
from wavesmith.timed import Annotation, without

NO_EVENT = "nocall"
"""BirdNET's label for a stretch in which it found nothing."""

_BLANK = MISSING | {"", "NA"}
_POSITIVE = "POS"
_UNKNOWN = "UNK"
_VERDICTS = {_POSITIVE, _UNKNOWN, "NEG"}
"""In DCASE's few-shot tables, which have a column for each class."""
_NEVER_LABELS = {ROOT, VERDICT, "confidence", "score", "probability", "channel", *PATH_NAMES}
_CONTEXT_SECONDS = 30
"""Each side of a reviewed row, this much of its recording is used. The rest may be hours of an archive."""


def read_event_table(table: Table, path: Path, options: ReadOptions) -> EventFile | None:
    """None if its times turn out to be dates. A row with no times says that its recording has no event."""
    written = {column_name(name): name for name in table.header}
    rows = list(in_usual_columns(written, table.rows))
    is_ours = SOURCE_PATH in written
    if not rows:
        return EventFile({ITS_OWN: []} if written.keys().isdisjoint(PATH_NAMES) else {})
    if is_ours:
        rows = [(number, {name: original_text(cell) for name, cell in row.items()}) for number, row in rows]
    cells = [row for _, row in rows]
    columns = choose_columns(cells, options, path)
    last = columns.duration if columns.end.name == ABSENT else columns.end
    if ABSENT in (columns.start.name, last.name):
        return None
    if columns.in_samples:
        raise WavesmithError(f"{path}: its times count samples. Give the events' times in seconds.")
    classes = _verdict_columns(written, cells, columns, options)
    is_reviewed = VERDICT in written and VERDICT not in (columns.label, *classes)
    label = ABSENT if classes else _label_column(cells, columns, path, options, is_reviewed)
    read = EventFile(is_ours=is_ours, is_reviewed=is_reviewed)
    heard: dict[str, list[Annotation]] = {}
    cleared = 0
    for number, row in rows:
        where = f"{path}, line {number}"
        name = _describe(row, columns, read, path, where, options)
        text = row.get(label, "")
        if is_ours:
            heard.setdefault(name, []).append(Annotation(*(span_in_id(row[columns.path]) or (0, math.inf))))
        if row[columns.start.name] in _BLANK and (row[last.name] in _BLANK or last is columns.duration):
            if text not in _BLANK and name_key(text) != NO_EVENT:
                raise WavesmithError(f"{where}: has the label {text}, and no {columns.start.name}. Fill in its times.")
            continue
        start = event_time(row[columns.start.name], where, columns.start.unit)
        end = event_time(row[last.name], where, last.unit) + (start if last is columns.duration else 0)
        is_doubtful = is_ours and text == UNSURE
        if classes:
            if slips := [row[column] for column in classes if row[column].upper() not in {"", *_VERDICTS}]:
                raise WavesmithError(f"{where}: {slips[0]!r} is not POS, NEG or UNK.")
            text = LABEL_SEPARATOR.join(classes[column] for column in classes if row[column].upper() == _POSITIVE)
            is_doubtful = not text and any(row[column].upper() == _UNKNOWN for column in classes)
        verdict = parse_verdict(row[VERDICT], where) if is_reviewed else "yes"
        if is_doubtful or verdict not in ("yes", "no"):
            read.doubtful.setdefault(name, []).append(checked(start, end, "", where))
        elif verdict == "no":
            read.rejected.setdefault(name, []).append(checked(start, end, text, where))
        elif text or is_reviewed or not (classes or (is_ours and label != ABSENT)):
            read.marks[name].append(checked(start, end, text, where))
        else:
            cleared += is_ours
    # Where a model was given only segments of a recording, the table says nothing of the rest.
    for name, spans in heard.items():
        read.doubtful.setdefault(name, []).extend(without([Annotation(0, math.inf)], set(spans)))
    if cleared:
        read.warnings.append(Notice("labels", f"{path}: {cleared:,} row(s) have no label, and count as no event."))
    if is_reviewed:
        _keep_near_verdicts(read, path)
    return read


def _keep_near_verdicts(read: EventFile, path: Path) -> None:
    for name in list(read.marks):
        decided = read.marks[name] + read.rejected.get(name, [])
        near = [Annotation(row.start - _CONTEXT_SECONDS, row.end + _CONTEXT_SECONDS) for row in decided]
        read.doubtful.setdefault(name, []).extend(without([Annotation(0, math.inf)], near))
        if not decided:
            del read.marks[name]
    if not read.marks:
        raise WavesmithError(f"{path}: no row has the {VERDICT} yes or no yet. Review some rows first.")


def _verdict_columns(
    written: dict[str, str], rows: list[Cells], columns: Columns, options: ReadOptions
) -> dict[str, str]:
    """The class of each column that mostly holds POS, NEG and UNK."""
    values = {name: [row[name].upper() in _VERDICTS for row in rows if row.get(name)] for name in written}
    found = {name: written[name] for name, own in values.items() if own and 2 * sum(own) > len(own)}
    if columns.label == ABSENT:
        return found
    return {columns.label: found[columns.label]} if options.label_column and columns.label in found else {}


def _label_column(rows: list[Cells], columns: Columns, path: Path, options: ReadOptions, is_reviewed: bool) -> str:
    names = list(rows[0])
    if columns.label != ABSENT:
        return columns.label
    if SOURCE_PATH in names and columns.speaker != ABSENT:
        return columns.speaker
    if usual := usual_label_columns(names, rows):
        return chosen_column(names, usual, "column", path, options)
    if is_reviewed and SOURCE_PATH in names:  # The hits of a search have no label, and the other columns are ours.
        return ABSENT
    used = {columns.speaker, columns.split, columns.id, columns.start.name, columns.end.name, columns.duration.name}
    if spare := [name for name in names if name not in used | _NEVER_LABELS and may_hold_labels(name, rows)]:
        raise WavesmithError(f"{path}: which column holds the labels? Give --label-column: {some_of(spare, 30)}.")
    return ABSENT


def _describe(row: Cells, columns: Columns, read: EventFile, table: Path, where: str, options: ReadOptions) -> str:
    """Adds the row's recording to `read`, and returns its name there."""
    name = row.get(columns.path, ITS_OWN).replace("\\", "/")
    if row.get(SOURCE_PATH):
        found = located(row[SOURCE_PATH], name, table)
        recording = Recording(name.rpartition("#")[0] if span_in_id(name) else name, found.path, channel=found.channel)
        name = source_path_of(recording)
    elif columns.path != ABSENT and not name:
        raise WavesmithError(f"{where}: names no recording.")
    else:
        recording = Recording(name, str(Path(row[ROOT], name)) if name and row.get(ROOT) else name)
    is_label = SOURCE_PATH in row and columns.label == ABSENT
    group = "" if is_label else row.get(columns.speaker, "")
    part = part_of(row[columns.split]) if columns.split != ABSENT and not options.legacy_split else ""
    known = read.described.get(name, recording._replace(part=part))
    if part != known.part:
        raise WavesmithError(f"{where}: its recording is in two parts, {known.part} and {part}. Keep it in one.")
    if options.keep_cells:  # A column describes the recording only if all its rows agree.
        earlier = known.cells if name in read.described else row.items()
        known = known._replace(cells=tuple((column, cell) for column, cell in earlier if row.get(column) == cell))
    read.described[name] = known._replace(speaker=group or known.speaker)
    read.marks.setdefault(name, [])
    return name
