"""Joining recordings to their files of timed labels, and to the regions that were annotated."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath

from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.data.accents import composed
from wavesmith.data.formats.event_files import SUFFIXES, read_event_file
from wavesmith.data.formats.events import ITS_OWN, EventFile
from wavesmith.data.formats.folders import list_folder
from wavesmith.data.formats.roots import find_root
from wavesmith.data.formats.rttm import as_field, read_uem
from wavesmith.data.recording import Listing, Problem, ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.timed import Annotation

UNNAMED = "event"
_SAME_TIME_DIGITS = 3
_FILES_TRIED = 50
_KINDS = "Audacity labels, a Raven selection table or a TextGrid, named like its recording; or a DCASE table"


@dataclass(frozen=True)
class Annotations:
    listing: Listing
    """The recordings that have labels, even if those say that nothing happens."""
    marks: dict[str, list[Annotation]]
    """By id, like the regions."""
    regions: dict[str, list[Annotation]] | None
    """None if the recordings are annotated from end to end."""


class _Finder:
    """A recording by the name that a label file has, or gives it. Letter case and the extension need not agree."""

    def __init__(self, recordings: list[Recording]) -> None:
        self._by_stem = defaultdict(list)
        for recording in recordings:
            self._by_stem[_key(Path(recording.path).stem)].append(recording)

    def find(self, name: str, source: Path) -> Recording | None:
        path = PurePosixPath(name)
        parts = path.name.split(".")
        stems = (_key(".".join(parts[:count])) for count in range(len(parts), 0, -1))
        found = next((self._by_stem[stem] for stem in stems if stem in self._by_stem), [])
        narrower = (
            [r for r in found if Path(r.path).parent == (source.parent / name).parent.resolve()],
            [r for r in found if path.parent.name and Path(r.path).parent.name == path.parent.name],
            [r for r in found if Path(r.path).parent.name == source.parent.name],
        )
        found = next(filter(None, narrower), found)
        found = [r for r in found if _key(Path(r.path).name) in _key(path.name)] or found
        if len(found) > 1:
            raise WavesmithError(f"{source}: {name} could be any of {some_of(r.id for r in found)}. Rename them.")
        return found[0] if found else None


def read_annotations(data: Path, options: ReadOptions, regions: Path | None = None) -> Annotations:
    """DATA is a folder, or one file of labels whose recordings are in its folder or where its paths say."""
    if not data.exists():
        raise WavesmithError(f"{data}: no such file or folder.")
    folder = data if data.is_dir() else data.parent
    listing = list_folder(folder, ReadOptions(plain_folders=options.plain_folders or not data.is_dir()))
    # A metadata.csv may list a file once for each event.
    whole = {
        r.path: Recording(r.id.rpartition("#")[0] if r.is_segment else r.id, r.path, part=r.part)
        for r in listing.recordings
    }
    recordings = [recording._replace(id=recording.id or recording.path) for recording in whole.values()]
    if data.is_dir():
        files, warnings = _read_files(folder, options, _Finder(recordings))
    else:
        files = {data: _read_named_file(data, options)}
        warnings = []
        recordings = _with_paths(recordings, files[data], data)
    finder = _Finder(recordings)
    marks, groups, problems = _join(files, finder)
    if not marks:
        cause = (
            f"its labels name {some_of(p.id for p in problems)}, which were not found" if problems else "has no labels"
        )
        raise WavesmithError(f"{data}: {cause}. A detector needs recordings with {_KINDS}.")
    if data.is_dir():
        cause = "has no labels. An empty label file would say that it has no events"
        problems += [Problem(r.id, "unlabelled", cause) for r in recordings if r.id not in marks]
    spans = _regions([regions] if regions else sorted(_visible(folder, {".uem"})), finder)
    for name in sorted(marks.keys() - spans.keys()) if spans is not None else ():
        problems.append(Problem(name, "unlabelled", "has no annotated region in the UEM file"))
        del marks[name]
    if options.group_column and options.group_column not in options.optional_columns and not any(groups.values()):
        raise WavesmithError(f"--group-column {options.group_column}: {data} has no table with such a column.")
    kept = [r._replace(speaker=groups.get(r.id, "")) for r in recordings if r.id in marks]
    warnings += listing.warnings + _tidy(marks, data)
    return Annotations(
        replace(listing, source=data, recordings=kept, problems=problems, warnings=warnings), marks, spans
    )


def has_label_files(folder: Path) -> bool:
    """Whether recordings lie in the folder itself, where no folder names their class, and one has timed labels."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    stems = {_key(path.name.partition(".")[0]) for path in paths if path.suffix.lower() in AUDIO_SUFFIXES}
    own = (path for path in paths if path.suffix.lower() in SUFFIXES and _key(path.name.partition(".")[0]) in stems)
    for path in islice(own, _FILES_TRIED):
        try:
            read = read_event_file(path, ReadOptions())
        except WavesmithError:  # it is one, and reading it in earnest says what is wrong
            return True
        if read and any(read.marks.values()):
            return True
    return False


def _key(name: str) -> str:
    return as_field(composed(name)).casefold()


def _visible(folder: Path, suffixes: set[str] | frozenset[str]) -> Iterator[Path]:
    for path in folder.rglob("*"):
        is_hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        if path.suffix.lower() in suffixes and not is_hidden:
            yield path


def _read_named_file(path: Path, options: ReadOptions) -> EventFile:
    read = None if path.suffix.lower() in AUDIO_SUFFIXES else read_event_file(path, options)
    if read is None:
        raise WavesmithError(f"{path}: holds no timed labels. Give it, or the folder of recordings with {_KINDS}.")
    return read


def _read_files(folder: Path, options: ReadOptions, finder: _Finder) -> tuple[dict[Path, EventFile], list[str]]:
    files = {}
    passed_over = []
    for path in sorted(_visible(folder, SUFFIXES)):
        if read := read_event_file(path, options):
            files[path] = read
        elif finder.find(path.name, path):
            passed_over.append(path.name)
    return files, [f"{folder}: no timed labels were found in {some_of(passed_over)}."] if passed_over else []


def _with_paths(recordings: list[Recording], read: EventFile, table: Path) -> list[Recording]:
    """A table may name recordings outside its own folder."""
    root = find_root(table.parent, list(read.marks))
    known = {recording.path for recording in recordings}
    paths = {name: (root / name).resolve() for name in read.marks}
    return recordings + [
        Recording(n, str(path)) for n, path in paths.items() if path.is_file() and str(path) not in known
    ]


def _join(
    files: dict[Path, EventFile], finder: _Finder
) -> tuple[dict[str, list[Annotation]], dict[str, str], list[Problem]]:
    marks: dict[str, list[Annotation]] = {}
    groups: dict[str, str] = {}
    sources: dict[str, Path] = {}
    problems = []
    for path, read in files.items():
        for name, own in read.marks.items():
            recording = finder.find(path.name if name == ITS_OWN else name, path)
            if recording is None:
                problems.append(Problem(name or path.name, "missing", f"has labels in {path}, and no recording"))
                continue
            if sources.get(recording.id) == path:  # one table may spell a name in two ways
                own = marks[recording.id] + own
            elif recording.id in marks and _rounded(marks[recording.id]) != _rounded(own):
                raise WavesmithError(
                    f"{sources[recording.id]} and {path} give {recording.id} different events. Keep one of the two, "
                    "or name a table as DATA."
                )
            marks[recording.id] = own
            sources[recording.id] = path
            groups[recording.id] = read.groups.get(name) or groups.get(recording.id, "")
    return marks, groups, problems


def _rounded(marks: list[Annotation]) -> list[tuple[float, float, str]]:
    return sorted(
        (round(mark.start, _SAME_TIME_DIGITS), round(mark.end, _SAME_TIME_DIGITS), mark.name) for mark in marks
    )


def _regions(paths: list[Path], finder: _Finder) -> dict[str, list[Annotation]] | None:
    regions: dict[str, list[Annotation]] = defaultdict(list)
    for path in paths:
        for name, spans in read_uem(path).items():
            if recording := finder.find(name, path):
                regions[recording.id] += spans
    return dict(regions) if paths else None


def _tidy(marks: dict[str, list[Annotation]], data: Path) -> list[str]:
    """Drops points and repeats, and names what has no name. Returns warnings."""
    everything = [mark for own in marks.values() for mark in own]
    warnings = []
    if points := sum(mark.start == mark.end for mark in everything):
        warnings.append(f"{data}: {points:,} labels are points, with no length, and were left out.")
    if 0 < (unnamed := sum(not mark.label for mark in everything)) < len(everything):
        warnings.append(f'{data}: {unnamed:,} labels have no text, and count as the class "{UNNAMED}".')
    labels = {mark.name for mark in everything}
    spellings = Counter(map(str.casefold, labels))
    if twins := sorted(label for label in labels if spellings[label.casefold()] > 1):
        warnings.append(f"Labels that differ only in letter case count as different classes: {some_of(twins)}.")
    for name, own in marks.items():
        named = {replace(mark, label=mark.label or UNNAMED) for mark in own if mark.end > mark.start}
        marks[name] = sorted(named, key=tuple)
    return warnings
