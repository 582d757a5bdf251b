"""Corrected label files as sheets again. The record that was written with them gives back what a format cannot hold."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from wavesmith.apps.exchange.reading import SUFFIXES, read_label_file
from wavesmith.apps.exchange.sheets import Mark, Sheet, has_turns, written_label
from wavesmith.apps.exchange.texts import ENDINGS, SETTINGS
from wavesmith.data.formats.folders import list_folder
from wavesmith.data.formats.heard import Heard, read_record, record_path
from wavesmith.data.formats.source_paths import located
from wavesmith.data.label_files import files_ending
from wavesmith.data.label_owners import Owners
from wavesmith.data.recording import ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice
from wavesmith.outputs import is_as_written

_ROUNDING_SECONDS = 0.0016
"""ELAN keeps whole milliseconds, and an annotation lasts at least one."""


@dataclass
class Returned:
    sheets: list[Sheet] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    is_corrected: bool = False
    """Whether any of it is a person's work."""


def read_returned(source: Path, recordings: Path | None, column: str | None) -> Returned:
    """`source` is a label file or a folder of them."""
    source = source.resolve()
    facts, written = _record_of(source)
    columns = list(facts.pop("columns", []))
    are_turns = has_turns(columns) if columns else None
    owners = cache(lambda: Owners(_audio_in(recordings or (source if source.is_dir() else source.parent))))
    returned = Returned(facts=facts)
    versions = defaultdict(list)
    strays = []
    kinds = set()
    for path in files_ending(source, SUFFIXES) if source.is_dir() else [source]:
        original = written(path)
        read = read_label_file(path, are_turns, column, original.highest_hz if original else 0)
        if read is None and original:
            raise WavesmithError(f"{path}: no longer holds timed labels. Save it again in its own format.")
        sheet = original or (read and _sheet_for(path, read.media, owners()))
        if read is None or not sheet:
            strays.append(path.name)
            continue
        sheet = sheet._replace(parts=[_moved(part, recordings or source) for part in sheet.parts])
        marks = restored(read.marks, sheet.marks, bool(are_turns))
        versions[sheet.parts[0].recording.path].append((path, sheet, marks))
        kinds.add(read.are_turns)
        returned.is_corrected = returned.is_corrected or not is_as_written(path)
    if not versions:
        raise WavesmithError(
            f"{source}: has no ELAN, Praat, Audacity or Raven file whose recording was found. "
            "Give the folder of audio as --recordings."
        )
    if strays:
        text = f"{some_of(strays)}: left out, with no labels or no recording of that name. --recordings finds audio."
        returned.warnings.append(Notice("labels", text))
    returned.sheets = list(map(_corrected_one, versions.values()))
    marks = [mark for sheet in returned.sheets for mark in sheet.marks]
    columns = columns or ["start", "end", "speaker" if kinds == {True} else "label"]
    if any(mark.label for mark in marks) and not {"label", "speaker", "name"} & set(columns):
        columns.append("label")
    if any(mark.score is not None for mark in marks) and not {"score", "confidence"} & set(columns):
        columns.append("confidence")
    others = (name for mark in marks for name, cell in mark.cells.items() if cell and name != SETTINGS)
    returned.columns = list(dict.fromkeys([*columns, *others]))
    return returned


def restored(marks: list[Mark], originals: list[Mark], are_turns: bool) -> list[Mark]:
    """Each mark takes the score, cells, exact times and spelling of the one that it was, as far as it is unchanged."""
    spellings = {written_label(own.label, are_turns): own.label for own in originals}
    channels = {own.channel for own in originals}
    only_channel = channels.pop() if len(channels) == 1 else None
    originals = sorted(originals, key=lambda own: own.start)
    starts = [own.start for own in originals]
    longest = max((own.end - own.start for own in originals), default=0)

    def same_label(mark: Mark, own: Mark) -> bool:
        return written_label(mark.label, are_turns) == written_label(own.label, are_turns)

    def same_times(mark: Mark, own: Mark) -> bool:
        return max(abs(mark.start - own.start), abs(mark.end - own.end)) < _ROUNDING_SECONDS

    def untouched(mark: Mark, own: Mark) -> bool:
        return same_times(mark, own) and same_label(mark, own)

    def dragged(mark: Mark, own: Mark) -> bool:
        return same_label(mark, own) and mark.start < own.end and own.start < mark.end

    matches: dict[int, int] = {}
    free = set(range(len(originals)))
    for test in (untouched, same_times, dragged):
        for number, mark in enumerate(marks):
            near = range(bisect_left(starts, mark.start - longest - 1), bisect_right(starts, mark.end + 1))
            fits = [own for own in near if number not in matches and own in free and test(mark, originals[own])]
            if fits := [own for own in fits if mark.channel in (None, originals[own].channel or 0)]:
                matches[number] = min(fits, key=lambda own: originals[own].channel != mark.channel)
                free.remove(matches[number])
    result = []
    for number, mark in enumerate(marks):
        label = spellings.get(written_label(mark.label, are_turns), mark.label)
        if number not in matches:
            result.append(mark._replace(label=label, channel=only_channel if mark.channel is None else mark.channel))
            continue
        own = originals[matches[number]]
        start, end = (
            old if abs(new - old) < _ROUNDING_SECONDS else new for new, old in zip(mark[:2], own[:2], strict=True)
        )
        label = own.label if same_label(mark, own) else label
        result.append(Mark(start, end, label, own.score, own.channel, {**own.cells, **mark.cells}))
    return sorted(result, key=lambda mark: (mark.start, mark.end, mark.label, mark.channel or 0))


def _record_of(source: Path) -> tuple[dict[str, Any], Callable[[Path], Sheet | None]]:
    """The facts, and a function from a label file to what was written in it. The record may be a folder's above."""
    top = next((path for path in (source, *source.parents) if record_path(path).is_file()), source)
    facts, sheets = read_record(top, Sheet.from_json)
    if not top.is_dir():
        return facts, lambda path: next(iter(sheets), None)
    # A file that was saved under a longer name, such as a.Table.2.selections.txt, is found as training finds it.
    by_path = {f"{top / sheet.name}{ending}": sheet for sheet in sheets for ending in ENDINGS.values()}
    owners = Owners([Recording(sheet.name, f"{top / sheet.name}.wav") for sheet in sheets])
    by_name = {sheet.name: sheet for sheet in sheets}

    def written(path: Path) -> Sheet | None:
        if str(path) in by_path:
            return by_path[str(path)]
        owner = owners.of_file(path)
        return by_name[owner.id] if owner else None

    return facts, written


def _audio_in(folder: Path) -> list[Recording]:
    try:
        return list_folder(folder, ReadOptions(plain_folders=True)).recordings
    except WavesmithError:
        return []


def _sheet_for(path: Path, media: str, owners: Owners) -> Sheet | None:
    recording = owners.of_file(path) or owners.anywhere(path.name, path)
    linked = path.parent / media.removeprefix("file://")
    if recording is None and media:
        recording = Recording(linked.name, str(linked.resolve())) if linked.is_file() else None
        recording = recording or owners.anywhere(linked.name, path)
    if recording is None:
        return None
    return Sheet(Path(recording.id).with_suffix("").as_posix(), [Heard.of(Recording(recording.id, recording.path))], [])


def _moved(part: Heard, folder: Path) -> Heard:
    return part.at(located(part.source_path, part.path, folder / "_"))


def _corrected_one(versions: list[tuple[Path, Sheet, list[Mark]]]) -> Sheet:
    """Of a recording's files in several formats, the one that was changed."""

    def content(marks: list[Mark]) -> object:
        return sorted((round(m.start, 3), round(m.end, 3), m.label, m.channel or 0) for m in marks)

    def richness(version: tuple[Path, Sheet, list[Mark]]) -> int:
        return sum(len(mark.cells) + (mark.score is not None) for mark in version[2])

    changed = [version for version in versions if content(version[2]) != content(version[1].marks)] or versions
    for path, _, marks in changed:
        if content(marks) != content(changed[0][2]):
            raise WavesmithError(f"{changed[0][0]} and {path} have different corrections. Keep one of the two.")
    _, sheet, marks = max(changed, key=richness)
    return sheet._replace(marks=marks)
