"""Which recording a label file, or a name in a table, belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path, PurePosixPath, PureWindowsPath

from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.data.formats.roots import place_of
from wavesmith.data.formats.rttm import as_field
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError, some_of

_SAYS_LABELS = re.compile(r"[_ -]+(?:labels?|annotations?|selections?|events)\Z", re.IGNORECASE)


class Owners:
    """Letter case and the extension need not agree. The folder must, since recorders use the same names everywhere."""

    def __init__(self, recordings: list[Recording]) -> None:
        self._by_stem = defaultdict(list)
        for recording in recordings:
            self._by_stem[_key(Path(recording.path).stem)].append(recording)
        self._audio_folders = {Path(recording.path).parent for recording in recordings}

    def of_file(self, path: Path) -> Recording | None:
        """The recording that a file is named after: beside it, or in the folder of audio that its folder mirrors."""
        found = self._named(path.name)
        near = _in(found, path.parent)
        if not near and path.parent not in self._audio_folders:
            near = _mirrored(found, path.parent)
        return _only(near, path.name, path)

    def of_name(self, name: str, table: Path, is_exact: bool = False) -> Recording | None:
        """The table may have been written before the audio was moved, unless it `is_exact`."""
        path = PurePosixPath(name)
        found = self._named(path.name)
        folder = Path(os.path.normpath(table.parent / path.parent))
        place = place_of(path.parent)
        is_absolute = path.is_absolute() or PureWindowsPath(name).is_absolute()
        near = _in(found, folder) or _ending_alike(found, path.parent)
        # A folder that is named, and is there, has simply lost the recording.
        is_lost = bool(place) and not is_absolute and folder.is_dir()
        if not (near or is_exact or is_lost):
            near = _in(found, table.parent)
            if not near and (is_absolute or not place):
                near = _mirrored(found, table.parent)
        return _only(near, path.name, table)

    def anywhere(self, name: str, table: Path) -> Recording | None:
        """For a file that the user has chosen, wherever it lies."""
        base = PurePosixPath(name).name
        return self.of_name(name, table) or (_only(self._named(base), base, table) if base == name else None)

    def _named(self, name: str) -> list[Recording]:
        return next((self._by_stem[key] for key in map(_key, _stems(name)) if key in self._by_stem), [])


def _key(name: str) -> str:
    return as_field(name).casefold()


def _stems(name: str) -> Iterator[str]:
    """`a.Table.1.selections.txt` may be for `a`. `a.2.txt` is not, since the number tells two recordings apart."""
    parts = name.split(".")
    yield name
    for count in range(len(parts) - 1, 0, -1):
        after = parts[count]
        if f".{after.lower()}" in AUDIO_SUFFIXES or (len(after) > 1 and not any(map(str.isdecimal, after))):
            stem = ".".join(parts[:count])
            yield from (stem, _SAYS_LABELS.sub("", stem))


def _in(recordings: list[Recording], folder: Path) -> list[Recording]:
    return [recording for recording in recordings if Path(recording.path).parent == folder]


def _mirrored(recordings: list[Recording], labels: Path) -> list[Recording]:
    """Those in the same place as a folder of labels, or else below that place, or in the folder that it stands for."""
    place = place_of(labels)
    folders = [(recording, Path(recording.path).parent) for recording in recordings]
    return (
        [r for r, folder in folders if place_of(folder) == place]
        or [r for r, folder in folders if place_of(folder)[: len(place)] == place]
        or [r for r, folder in folders if _stands_in(folder, labels)]
    )


def _stands_in(audio: Path, labels: Path) -> bool:
    """Whether they differ in one name, which in either says only what it holds: `found/east` and `2024/east`."""
    differing = [(one, other) for one, other in zip(audio.parts, labels.parts, strict=False) if one != other]
    if len(audio.parts) != len(labels.parts) or len(differing) != 1:
        return False
    return not all(place_of(Path(name)) for name in differing[0])


def _ending_alike(recordings: list[Recording], named: PurePosixPath) -> list[Recording]:
    """Those whose folders share the longest ending with the named one, if that ending says where they are from."""
    if not place_of(named):
        return []

    def shared(recording: Recording) -> int:
        pairs = zip(reversed(place_of(Path(recording.path).parent)), reversed(place_of(named)), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    longest = max(map(shared, recordings), default=0)
    return [recording for recording in recordings if longest and shared(recording) == longest]


def _only(recordings: list[Recording], name: str, source: Path) -> Recording | None:
    found = [r for r in recordings if _key(Path(r.path).name) in _key(name)] or recordings
    if len({recording.path for recording in found}) > 1:
        raise WavesmithError(f"{source}: {name} could be any of {some_of(r.id for r in found)}. Rename them.")
    return found[0] if found else None
