"""Recognising what DATA is, and listing folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.data.kaldi import list_kaldi
from wavesmith.data.manifests import MANIFEST_SUFFIXES, list_manifest
from wavesmith.data.recording import Listing, Recording, collector_paused
from wavesmith.errors import WavesmithError


@collector_paused()
def list_recordings(source: str | Path, root: str | None = None, part: str = "train") -> Listing:
    """List a folder, a Kaldi data folder, a manifest or one audio file.

    A manifest's relative paths start at `root`, if given. `part` chooses within PASE's data JSON.
    """
    path = Path(source)
    path = path.parent if path.name == "wav.scp" and path.is_file() else path
    if not path.exists():
        raise WavesmithError(f"{source}: no such file or folder.")
    if (path / "wav.scp").is_file():
        listing = list_kaldi(path)
    elif path.is_dir():
        listing = _list_folder(path)
    elif path.suffix.lower() in MANIFEST_SUFFIXES:
        listing = list_manifest(path, root, part)
    else:
        listing = Listing(path, [Recording(str(source), str(path.resolve()))])
    if not listing.recordings and not listing.problems:
        raise WavesmithError(f"{source}: holds no recordings. Give a folder of audio files, or a manifest.")
    return listing


def _list_folder(root: Path) -> Listing:
    """LABEL/[SESSION/]clip, where a speaker task reads the label as the speaker."""
    recordings = []
    for path, parts in _audio_files(str(root.resolve()), (), set()):
        label, session, *_ = (*parts[:-1], "", "")
        recordings.append(Recording("/".join(parts), path, label=label, session=session))
    return Listing(root, recordings, from_folders=True)


def _audio_files(folder: str, parts: tuple[str, ...], above: set[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    real = os.path.realpath(folder)
    if real in above:  # a link back up the tree
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _audio_files(entry.path, (*parts, entry.name), above | {real})
        elif entry.name[entry.name.rfind(".") :].lower() in AUDIO_SUFFIXES:
            yield entry.path, (*parts, entry.name)
