"""Where the relative paths of a table start."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePath

from wavesmith.data.accents import as_spelled_on_disk
from wavesmith.errors import WavesmithError

_AUDIO_WORDS = "audio|wav|wave|flac|mp3|clip|recording|sound|soundscape"
_LABEL_WORDS = (
    "label|annotation|annot|ann|selection|table|textgrid|raven|audacity|praat|elan|eaf|txt|csv|tsv|event|"
    "meta|metadata|manifest|list|split|ground.?truth|truth|reference|found|corrected|detection|result"
)
_PATHS_TRIED = 20


def _folder_pattern(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{words})(?:s|_?files?)?(?![a-z])", re.IGNORECASE)


_AUDIO_FOLDER = _folder_pattern(_AUDIO_WORDS)
_LABEL_FOLDER = _folder_pattern(_LABEL_WORDS)
_KIND_OF_FILE = _folder_pattern(f"{_AUDIO_WORDS}|{_LABEL_WORDS}")


@lru_cache(4096)
def place_of(folder: PurePath) -> tuple[str, ...]:
    """Its names, less the words that only say what kind of file it holds. `a/labels` and `a/audio` are one place."""
    names = (_KIND_OF_FILE.sub("", name).strip(" ._-").casefold() for name in folder.parts)
    return tuple(filter(None, names))


def find_root(folder: Path, paths: Sequence[str]) -> Path:
    """The table's folder, if files are there. Otherwise a folder of audio beside it, or the working folder."""
    folder = folder.resolve()
    relative = [path for path in paths[:: max(1, len(paths) // _PATHS_TRIED)] if not PurePath(path).is_absolute()]

    def found_in(root: Path) -> set[str]:
        return {path for path in relative if Path(as_spelled_on_disk(str(root / path))).exists()}

    own = found_in(folder)
    if len(own) == len(set(relative)):
        return folder
    others = dict.fromkeys(root.resolve() for root in (*folders_near(folder), Path.cwd()))
    roots = [root for root in others if len(found_in(root)) > len(own)]
    if own:
        roots.insert(0, folder)
    if len(roots) > 1:
        raise WavesmithError(
            f"{folder}: the paths in its table could start at {roots[0]} or at {roots[1]}. "
            "Write them from the table's own folder, or in full."
        )
    return roots[0] if roots else folder


def folders_near(folder: Path) -> Iterator[Path]:
    """Such as clips/ inside it, audio/ beside meta/, and audio/train/ for metadata/train/."""
    yield from _audio_folders(folder)
    for labels in (folder, folder.parent):
        if _LABEL_FOLDER.search(labels.name):
            yield labels.parent
            for audio in _audio_folders(labels.parent):
                if _may_be_one_place(labels.name, audio.name):
                    yield audio / folder.relative_to(labels)


def _may_be_one_place(first: str, second: str) -> bool:
    """`east_labels` goes with `audio` and with `east_audio`, and never with `west_audio`."""
    ours, theirs = (set(re.findall(r"[^\W_]+", " ".join(place_of(PurePath(name))))) for name in (first, second))
    return ours <= theirs or theirs <= ours


def _audio_folders(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*/")) if _AUDIO_FOLDER.search(path.name)]
