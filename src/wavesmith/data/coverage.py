"""The recordings that a table of results is about: also those in which nothing was found, and none that failed."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wavesmith.audio.decode import AudioFile
from wavesmith.data.formats.heard import Heard, read_record
from wavesmith.data.formats.results import Results, Row
from wavesmith.data.formats.source_paths import file_id, located
from wavesmith.data.recording import ReadOptions, Recording
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice


@dataclass
class Coverage:
    table: Path
    folder: Path | None
    """Where the user says that the recordings are."""
    heard: list[Heard] = field(default_factory=list)
    """At their present places."""
    facts: dict[str, Any] = field(default_factory=dict)
    """From the table's record."""
    is_whole: bool = True
    """Otherwise only the recordings that have rows are known."""
    warnings: list[Notice] = field(default_factory=list)
    _places: dict[tuple[str, str], Recording] = field(default_factory=dict)

    def locate(self, row: Row | Heard) -> Recording:
        key = (row.path, row.source_path)
        if key not in self._places:
            found = located(row.source_path, row.path, self.table)
            if self.folder and not Path(found.path).is_file():
                found = located(row.source_path, row.path, self.folder / self.table.name)
            self._places[key] = found._replace(id=row.path, path=os.path.normpath(found.path))
        return self._places[key]

    def files(self) -> dict[str, list[Heard]]:
        """The segments and channels of each file, by its path."""
        files: dict[str, list[Heard]] = {}
        for one in self.heard:
            files.setdefault(one.recording.path, []).append(one)
        return files


def coverage_of(results: Results, recordings: str | Path | None = None) -> Coverage:
    """`recordings` finds files that have moved. For a table with no record, it lists all that were analysed."""
    if recordings and not Path(recordings).exists():
        raise WavesmithError(f"--recordings {recordings}: no such file or folder.")
    given = Path(recordings).resolve() if recordings else None
    coverage = Coverage(results.path, given.parent if given and given.is_file() else given)
    named = {(row.path, row.source_path): coverage.locate(row) for row in results.rows}
    files = {recording.path for recording in named.values()}
    facts, recorded = read_record(results.path)
    heard = [one.at(coverage.locate(one)) for one in recorded]
    if recorded and files <= {one.recording.path for one in heard}:
        coverage.heard = heard
        coverage.facts = facts
    elif given:
        coverage.heard = _readable(given, coverage.warnings)
        if others := files - {one.recording.path for one in coverage.heard}:
            raise WavesmithError(
                f"--recordings {recordings}: lacks {some_of(sorted(others), 3)}, which the table names."
            )
    else:
        coverage.heard = list(map(Heard.of, named.values()))
        coverage.is_whole = results.kind not in ("hits", "events", "turns") or _is_all_there_is(list(named.values()))
    return coverage


def given_folder(recording: Recording) -> Path:
    """The folder from which its id counts."""
    path = Path(recording.path)
    name = file_id(recording.id)
    if path.as_posix().endswith(f"/{name}"):
        return path.parents[name.count("/")]
    return path.parent


def _readable(source: Path, warnings: list[Notice]) -> list[Heard]:
    heard = []
    unread = []
    for recording in list_recordings(source, ReadOptions(plain_folders=True)).recordings:
        if AudioFile(Path(recording.path), given_rate=recording.rate).header().rate:
            heard.append(Heard.of(recording._replace(path=os.path.normpath(recording.path))))
        else:
            unread.append(recording.id)
    if unread:
        warnings.append(Notice("unread", f"{some_of(unread)}: cannot be read as audio, and counts as not recorded."))
    return heard


def _is_all_there_is(recordings: list[Recording]) -> bool:
    """Whether their folders hold no other recording, which might have been analysed too."""
    folders = set(map(given_folder, recordings))
    files = {recording.path for recording in recordings}
    if not folders or not all(Path(path).is_file() for path in files):
        return False
    return all(one.recording.path in files for folder in folders for one in _readable(folder, []))
