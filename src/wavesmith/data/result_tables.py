"""The TABLE of `summarise` and `convert`: a table of results with its review, or an RTTM file."""

from pathlib import Path

from wavesmith.data.formats.decisions import Review, read_review
from wavesmith.data.formats.results import Results, Row
from wavesmith.data.formats.rttm import read_rttm
from wavesmith.data.formats.tables import column_name
from wavesmith.data.label_owners import Owners
from wavesmith.data.recording import ReadOptions, Recording
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError

_PEOPLE_COLUMNS = {"speaker", "seconds", "recordings"}


def read_any_results(path: Path, recordings: str | Path | None) -> Review:
    if not path.is_file():
        raise WavesmithError(f"{path}: no such file. Give a table that a command such as detect or search wrote.")
    if path.suffix.lower() == ".rttm":
        return Review(_from_rttm(path, recordings), {})
    review = read_review(path)
    if _PEOPLE_COLUMNS.issubset(map(column_name, review.results.header)):
        raise WavesmithError(f"{path}: lists people. Give the table of their turns, which `voices --out` writes.")
    return review


def _from_rttm(path: Path, recordings: str | Path | None) -> Results:
    """It gives only names, so its audio is known only where the user says."""
    has_audio = recordings and Path(recordings).exists()
    owners = Owners(list_recordings(recordings or "", ReadOptions(plain_folders=True)).recordings if has_audio else [])
    rows = []
    for name, turns in read_rttm(path).items():
        found = owners.anywhere(name, path.resolve()) or Recording(name, str(path.resolve().parent / name))
        rows += [Row(found.id, found.path, turn.start, turn.end, turn.name, None, {}) for turn in turns]
    return Results(path, ["path", "start", "end", "speaker"], "turns", "speaker", None, rows)
