"""Recognising what DATA is."""

from pathlib import Path

from wavesmith.console import note
from wavesmith.data.formats.folders import list_folder
from wavesmith.data.formats.kaldi import list_kaldi
from wavesmith.data.formats.manifests import MANIFEST_SUFFIXES, list_manifest, refuse_columns
from wavesmith.data.formats.sensor_files import is_sensor_file
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.names import with_clean_names
from wavesmith.data.recording import Listing, ReadOptions, Recording, collector_paused
from wavesmith.errors import WavesmithError


@collector_paused()
def list_recordings(data: Data, options: ReadOptions | None = None) -> Listing:
    """List a folder, a Kaldi data folder, a manifest, rows in memory or one recording's file."""
    options = options or ReadOptions()
    source = as_source(data)
    path = Path(source)
    path = path.parent if path.name == "wav.scp" and path.is_file() else path
    if not path.exists():
        raise WavesmithError(f"{source}: no such file or folder.")
    if (path / "wav.scp").is_file():
        refuse_columns(path, options)
        listing = list_kaldi(path)
    elif path.is_dir():
        listing = list_folder(path, options)
    elif path.suffix.lower() in MANIFEST_SUFFIXES and not is_sensor_file(path):
        listing = list_manifest(path, options)
    else:
        refuse_columns(path, options)
        listing = Listing(path, [Recording(str(source), str(path.resolve()))])
    if not listing.recordings and not listing.problems:
        raise WavesmithError(f"{source}: holds no recordings. Give a folder of audio files, or a manifest.")
    return with_clean_names(listing, options)


def parts_in(listing: Listing) -> set[str]:
    return {recording.part for recording in listing.recordings} - {""}


def rows_of_part(listing: Listing, part: str | None) -> list[int] | None:
    """Where the data comes divided, the recordings of the part that is wanted."""
    parts = parts_in(listing)
    if part is None or len(parts) < 2:
        return None
    if part == "all but test":
        note(f"{listing.source}: taking only its train and valid parts.")
        return [row for row, recording in enumerate(listing.recordings) if recording.part in ("train", "valid")]
    chosen = "valid" if part == "test" and "test" not in parts else part
    if chosen not in parts:
        raise WavesmithError(
            f"{listing.source}: has the parts {' and '.join(sorted(parts))}, and no {chosen} part. Name one's folder."
        )
    note(f"{listing.source}: taking its {chosen} part.")
    return [row for row, recording in enumerate(listing.recordings) if recording.part == chosen]
