"""Finding and reading the label files of DATA, with the recordings that they may belong to."""

import os
from dataclasses import replace
from pathlib import Path

from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.data.accents import as_spelled_on_disk
from wavesmith.data.formats.event_files import SUFFIXES, has_header_of_events, read_event_file
from wavesmith.data.formats.events import ITS_OWN, EventFile
from wavesmith.data.formats.folders import list_folder
from wavesmith.data.formats.roots import find_root, folders_near
from wavesmith.data.formats.sensor_files import is_sensor_file
from wavesmith.data.label_owners import Owners
from wavesmith.data.recording import Listing, ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice
from wavesmith.walk import walk_files

KINDS = "Audacity labels, a Raven table, a TextGrid, an ELAN file or a CSV, named like its recording; or a DCASE table"


class NoLabels(WavesmithError):
    """DATA has no timed labels, though it may serve another task."""


class UnusedLabels(NoLabels):
    """It has files that look like label files, and none could be used."""


def in_folder(folder: Path, options: ReadOptions) -> tuple[Listing, dict[Path, EventFile]]:
    listing = _whole_files(list_folder(folder, ReadOptions(plain_folders=options.plain_folders, labels="as_written")))
    owners = Owners(listing.recordings)
    files = {}
    unread = []
    passed_over = []
    sensor_files = {recording.path for recording in listing.recordings}
    for path in files_ending(folder, SUFFIXES):
        if str(path) in sensor_files:
            continue
        try:
            read = read_event_file(path, options)
        except WavesmithError as error:
            if owners.of_file(path) or has_header_of_events(path):
                raise
            unread.append(str(error))
            continue
        if read:
            files[path] = read
        elif owners.of_file(path):
            passed_over.append(path.name)
    texts = [f"Passed over, as it is named after no recording: {error}" for error in unread]
    if passed_over:
        texts.append(f"{folder}: no timed labels were found in {some_of(passed_over)}.")
    return replace(listing, warnings=listing.warnings + [Notice("labels", text) for text in texts]), files


def in_file(path: Path, options: ReadOptions) -> tuple[Listing, dict[Path, EventFile]]:
    """Its recordings are where its paths say, or else in or near its folder."""
    read = None if path.suffix.lower() in AUDIO_SUFFIXES or is_sensor_file(path) else read_event_file(path, options)
    if read is None:
        raise NoLabels(f"{path}: holds no timed labels. Give a folder of recordings, each with {KINDS}.")
    folder = path.parent.resolve()
    named = {name: read.described.get(name, Recording(name, name)) for name in read.marks if name != ITS_OWN}
    root = find_root(folder, [recording.path for recording in named.values()])
    found = {}
    for name, recording in named.items():
        file = Path(as_spelled_on_disk(os.path.normpath(root / recording.path)))
        if file.is_file():
            is_inside = file.is_relative_to(folder) and not read.is_ours
            found[name] = Recording(file.relative_to(folder).as_posix() if is_inside else recording.id, str(file))
            read.described[name] = recording._replace(path=str(file))
    recordings = {recording.path: recording for recording in found.values()}
    if len(found) < len(read.marks) and not read.is_ours:
        beside = [near for near in folders_near(folder) if not folder.is_relative_to(near) and near.is_dir()]
        for place in dict.fromkeys([*beside, folder]):
            recordings |= {r.path: r for r in list_folder(place, ReadOptions(plain_folders=True)).recordings}
    inside = sorted((r for r in recordings.values() if Path(r.path).is_relative_to(folder)), key=lambda r: Path(r.path))
    outside = [r for r in recordings.values() if not Path(r.path).is_relative_to(folder)]
    return _whole_files(Listing(path, inside + outside, from_folders=True)), {folder / path.name: read}


def files_ending(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    """What cannot be reached is reported with the recordings."""
    return [Path(path) for path, _ in walk_files(folder.resolve(), suffixes, lambda name, cause: None)]


def _whole_files(listing: Listing) -> Listing:
    """A metadata.csv may list a file once for each event."""
    whole = {
        r.path: Recording((r.id.rpartition("#")[0] if r.is_segment else r.id) or r.path, r.path, part=r.part)
        for r in listing.recordings
    }
    return replace(listing, recordings=list(whole.values()))
