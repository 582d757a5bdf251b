"""Joining recordings to their timed labels, and to the regions that were annotated."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from wavesmith.audio.decode import AudioFile
from wavesmith.data.formats.event_tables import NO_EVENT
from wavesmith.data.formats.events import ITS_OWN, EventFile
from wavesmith.data.formats.parts import part_of, unused_part_warnings
from wavesmith.data.formats.raven import has_our_form
from wavesmith.data.formats.rttm import as_field, read_uem
from wavesmith.data.label_files import KINDS, NoLabels, UnusedLabels, files_ending, in_file, in_folder
from wavesmith.data.label_owners import Owners
from wavesmith.data.names import (
    MISSING,
    name_key,
    one_spelling,
    refuse_measures,
    slip_warnings,
    spelling_warnings,
    with_clean_names,
)
from wavesmith.data.recording import LABEL_SEPARATOR, LabelRule, Listing, Problem, ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_text
from wavesmith.notices import Notice
from wavesmith.outputs import is_as_written
from wavesmith.timed import Annotation, without

UNNAMED = "event"

_SAME_TIME_DIGITS = 3
_COPYING_SECONDS = 2
_WHOLE = Annotation(0, math.inf)


@dataclass(frozen=True)
class Annotations:
    listing: Listing
    """The recordings that have labels, even if those say that nothing happens."""
    marks: dict[str, list[Annotation]]
    """By id, like the rest."""
    regions: dict[str, list[Annotation]] | None
    """None if no UEM file bounds the annotation."""
    doubtful: dict[str, list[Annotation]]
    label_files: dict[str, Path]
    rejected: dict[str, list[Annotation]] = field(default_factory=dict)
    """Stretches that are not their label or, if they have none, not any."""
    partial: frozenset[str] = frozenset()
    """The recordings in which whatever is not labelled is unknown."""
    tight: frozenset[str] = frozenset()
    """The recordings that are one event from end to end."""

    def as_partial(self) -> "Annotations":
        """Beside tight clips, the other recordings are background, and stay so."""
        return self if self.tight else replace(self, partial=frozenset(self.marks))

    def judged(self, name: str) -> list[Annotation]:
        """The stretches of a recording that are used. Unless it is partial, what is not labelled there is no event."""
        regions = self.regions[name] if self.regions else [_WHOLE]
        decided = self.marks[name] + self.rejected.get(name, [])
        return without(regions, without(self.doubtful[name], decided)) if self.doubtful[name] else regions


@dataclass
class _Labels:
    """What one file says of one recording."""

    recording: Recording
    file: Path
    marks: list[Annotation] = field(default_factory=list)
    doubtful: list[Annotation] = field(default_factory=list)
    rejected: list[Annotation] = field(default_factory=list)

    @property
    def events(self) -> set[tuple[float, float, str]]:
        return {(round(m.start, _SAME_TIME_DIGITS), round(m.end, _SAME_TIME_DIGITS), m.name) for m in self.marks}


def read_annotations(data: Path, options: ReadOptions, regions: Path | None = None) -> Annotations:
    """DATA is a folder, or one file of labels."""
    if not data.exists():
        raise WavesmithError(f"{data}: no such file or folder.")
    listing, files = in_folder(data, options) if data.is_dir() else in_file(data, options)
    owners = Owners(listing.recordings)
    problems = list(listing.problems)
    warnings = listing.warnings + list(dict.fromkeys(text for read in files.values() for text in read.warnings))
    claims = defaultdict(list)
    for path, read in files.items():
        for labels in _assigned(read, path, owners, problems):
            claims[labels.recording.track].append(labels)
    if not claims:
        raise _no_labels(data, problems, warnings)
    order = {recording.path: row for row, recording in enumerate(listing.recordings)}
    chosen = sorted((_one_of(own, warnings) for own in claims.values()), key=lambda own: order[own.recording.path])
    _name_apart(chosen)
    if data.is_dir():
        labelled = {labels.recording.path for labels in chosen}
        cause = "has no labels. An empty label file would say that it has no events"
        problems += [Problem(r.id, "unlabelled", cause) for r in listing.recordings if r.path not in labelled]
    spans = _regions(data, regions, owners, [labels.recording for labels in chosen])
    if spans is not None:
        cause = "has no annotated region in the UEM file"
        problems += [Problem(own.recording.id, "unlabelled", cause) for own in chosen if own.recording.id not in spans]
        chosen = [labels for labels in chosen if labels.recording.id in spans]
    recordings = [labels.recording for labels in chosen]
    is_asked = options.group_column and options.group_column not in options.optional_columns
    if is_asked and not any(recording.speaker for recording in recordings):
        raise WavesmithError(f"--group-column {options.group_column}: {data} has no table with such a column.")
    if any(described.part for read in files.values() for described in read.described.values()):
        recordings = [r._replace(part=r.part or part_of("")) for r in recordings]
        warnings += unused_part_warnings(recordings, data, "Write one of those words in each row.")
    warnings += _tidy(chosen, options.labels, data)
    return Annotations(
        with_clean_names(replace(listing, recordings=recordings, problems=problems, warnings=warnings), options),
        {labels.recording.id: labels.marks for labels in chosen},
        spans,
        {labels.recording.id: labels.doubtful for labels in chosen},
        {labels.recording.id: labels.file for labels in chosen},
        {labels.recording.id: labels.rejected for labels in chosen if labels.rejected},
        frozenset(labels.recording.id for labels in chosen if files[labels.file].is_reviewed),
    )


def _no_labels(data: Path, problems: list[Problem], warnings: list[str]) -> NoLabels:
    causes = "".join(f"\n{warning}" for warning in warnings)
    if not problems:
        error = UnusedLabels if warnings else NoLabels
        return error(f"{data}: has no labels. A detector needs recordings, each with {KINDS}.{causes}")
    return UnusedLabels(
        f"{data}: its labels name {some_of(p.id for p in problems)}, which were not found. Put label files beside "
        f"their recordings, or give as DATA a folder that holds the folders labels and audio.{causes}"
    )


def _assigned(read: EventFile, path: Path, owners: Owners, problems: list[Problem]) -> Iterator[_Labels]:
    """The file's labels, divided among their recordings. One table may spell a name in two ways."""
    found: dict[str, _Labels] = {}
    by_name: dict[str, _Labels] = {}
    folders: dict[str, set[str]] = defaultdict(set)
    for name in dict.fromkeys([*read.marks, *(last for _, last, _ in read.crossings)]):
        described = read.described.get(name, Recording(name, name))
        if name == ITS_OWN:
            owner = owners.of_file(path) or (owners.of_name(read.media, path) if read.media else None)
        else:
            owner = owners.of_name(described.path, path, read.is_ours)
        if owner is None:
            problems.append(Problem(described.id or path.name, "missing", f"has labels in {path}, and no recording"))
            continue
        folders[owner.path] |= {PurePosixPath(described.path).parent.name.casefold()} - {""}
        if len(folders[owner.path]) > 1:
            places = " and ".join(sorted(folders[owner.path]))
            raise WavesmithError(f"{path}: names {owner.id} in both {places}, and only one such recording was found.")
        owner = owner._replace(speaker=described.speaker, part=described.part or owner.part, channel=described.channel)
        by_name[name] = found.setdefault(owner.track, _Labels(owner._replace(cells=described.cells), path))
        by_name[name].marks += read.marks.get(name, [])
        by_name[name].doubtful += read.doubtful.get(name, [])
        by_name[name].rejected += read.rejected.get(name, [])
    for first, last, mark in read.crossings:
        if first in by_name:
            seconds = AudioFile(Path(by_name[first].recording.path)).header().seconds
            by_name[first].marks.append(replace(mark, end=min(mark.end, max(seconds, mark.start))))
            if last in by_name and mark.end > seconds > 0:
                by_name[last].marks.append(replace(mark, start=0.0, end=mark.end - seconds))
    yield from found.values()


def _one_of(claims: list[_Labels], warnings: list[str]) -> _Labels:
    """Files that disagree are an error, unless one is what `detect` wrote and the other a correction of it."""
    kept = claims
    if any(claim.events != claims[0].events for claim in claims):
        kept = [claim for claim in claims if not _is_unedited(claim, claims)] or claims
        if other := next((claim for claim in kept if claim.events != kept[0].events), None):
            raise WavesmithError(
                f"{kept[0].file} and {other.file} give {other.recording.id} different events. Keep one of the two, "
                "or name a table as DATA."
            )
        unedited = some_of(claim.file.name for claim in claims if claim not in kept)
        text = f"{kept[0].file} was read in place of {unedited}, which is as detect wrote it."
        warnings.append(Notice("labels", text))
    recordings = [claim.recording for claim in claims]
    speaker = next((recording.speaker for recording in recordings if recording.speaker), "")
    part = next((recording.part for recording in recordings if recording.part), "")
    # Files that agree may differ by under a millisecond. A stored run resumes only on the times of the last.
    return replace(kept[-1], recording=kept[-1].recording._replace(speaker=speaker, part=part))


def _is_unedited(claim: _Labels, claims: list[_Labels]) -> bool:
    """A copy has lost the record of its writing. Then only a Raven table can be known, by its form."""
    if any(is_as_written(other.file) for other in claims):
        return is_as_written(claim.file)
    if not (claim.file.name.endswith(".selections.txt") and has_our_form(read_text(claim.file))):
        return False
    # A text editor keeps the form. So a table that is newer, or differs only in its labels, may be the correction.
    others = [other for other in claims if other is not claim]
    is_later = any(claim.file.stat().st_mtime > other.file.stat().st_mtime + _COPYING_SECONDS for other in others)
    is_earlier = all(claim.file.stat().st_mtime + _COPYING_SECONDS < other.file.stat().st_mtime for other in others)
    times = {event[:2] for event in claim.events}
    return is_earlier or not (is_later or any({event[:2] for event in other.events} == times for other in others))


def _name_apart(chosen: list[_Labels]) -> None:
    """The channels of one file, and files of one name in several folders, need ids of their own."""
    counts = Counter(labels.recording.id for labels in chosen)
    for labels in chosen:
        recording = labels.recording
        if counts[recording.id] > 1:
            channel = "" if recording.channel is None else f"#channel{recording.channel}"
            labels.recording = recording._replace(id=recording.path + channel)


def _regions(
    data: Path, named: Path | None, owners: Owners, labelled: list[Recording]
) -> dict[str, list[Annotation]] | None:
    """A UEM file named after a recording bounds only that one. Any other lists all that was annotated."""
    if named:
        paths = [named.resolve()]
    elif data.is_dir():
        paths = files_ending(data, frozenset({".uem"}))
    else:
        folders = {data.parent.resolve(), *(Path(recording.path).parent for recording in labelled)}
        paths = sorted(path for folder in folders for path in folder.glob("[!.]*.[uU][eE][mM]"))
    by_path: dict[str, list[Annotation]] = defaultdict(list)
    lists_all = False
    for path in paths:
        regions = read_uem(path)
        is_of_one = not named and len(regions) == 1 and as_field(path.stem) == PurePosixPath(min(regions)).name
        found = [
            (owners.of_file(path) if is_of_one else owners.anywhere(name, path), spans)
            for name, spans in regions.items()
        ]
        lists_all |= not is_of_one and (bool(named) or data.is_dir() or any(owner for owner, _ in found))
        for owner, spans in found:
            if owner:
                by_path[owner.path] += spans
    if lists_all:
        return {r.id: by_path[r.path] for r in labelled if r.path in by_path}
    return {r.id: by_path.get(r.path, [_WHOLE]) for r in labelled} if by_path else None


def _tidy(chosen: list[_Labels], rule: LabelRule, data: Path) -> list[str]:
    """Gives each event one class, in one spelling, and drops points and repeats. Returns warnings."""
    texts = Counter(mark.name for labels in chosen for mark in labels.marks)
    classes = {text: [text] if rule == "as_written" else _classes_in(text) for text in texts}
    counts: Counter[str] = Counter()
    for text, count in texts.items():
        counts.update(dict.fromkeys(classes[text], count))
    unnamed = counts.pop("", 0)
    if rule != "as_written":
        refuse_measures(list(counts.elements()), data)
    spellings = one_spelling(counts, rule, data)
    notes = []
    if points := sum(mark.start == mark.end for labels in chosen for mark in labels.marks):
        notes.append(f"{points:,} labels are points, with no length, and were left out")
    if unnamed and counts:
        notes.append(f'{unnamed:,} labels have no text, and count as the class "{UNNAMED}"')
    if quiet := sum(count for text, count in texts.items() if not classes[text]):
        notes.append(f"{quiet:,} labels say {NO_EVENT}, and count as no event")
    for labels in chosen:
        events = {
            (mark.start, mark.end, spellings.get(name, name) or UNNAMED)
            for mark in labels.marks
            for name in classes[mark.name]
            if mark.end > mark.start
        }
        source = (labels.recording.id, labels.recording.channel, str(labels.file))
        labels.marks = [Annotation(*event, None, *source) for event in sorted(events)]
    warnings = slip_warnings(counts, data) + spelling_warnings(spellings, data)
    return [*(Notice("labels", f"{data}: {note}.") for note in notes), *warnings]


def _classes_in(text: str) -> list[str]:
    """An empty name stands for an event with no label."""
    names = [name for name in map(str.strip, text.split(LABEL_SEPARATOR)) if name and name not in MISSING] or [""]
    return [name for name in names if name_key(name).replace("_", "").replace("-", "") != NO_EVENT]
