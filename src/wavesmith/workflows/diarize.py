"""`diarize`: who spoke when, as RTTM, CSV or a page; and `evaluate` on a folder with RTTM files."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from wavesmith.apps.diarization.evaluation import files_ending, recording_name
from wavesmith.apps.diarization.model import DiarizationOptions, DiarizingModel, NamingOptions
from wavesmith.apps.diarization.results import Diarization
from wavesmith.apps.diarization.sources import listed
from wavesmith.console import note
from wavesmith.data.formats.rttm import as_field, rttm_text
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import spreadsheet_cell, write_bytes, write_csv
from wavesmith.inference.inputs import Results
from wavesmith.models.store import SavedModel
from wavesmith.outputs import OutputKind, claim_file, first_bytes
from wavesmith.text import amount_of
from wavesmith.workflows.galleries import open_gallery
from wavesmith.workflows.load import load, open_model

_COLUMNS = ["path", "start", "end", "speaker"]
_OWN_TURN = re.compile(
    r"SPEAKER \S+ 1 \d+\.\d{3} \d+\.\d\d0 <NA> <NA> (?P<name>speaker(?P<number>[1-9]\d*)|\S+) <NA> <NA>\n"
)
_EVALUATE_OPTIONS = DiarizationOptions.__optional_keys__ | {"collar"}


def diarize(
    model: str | Path,
    inputs: Sequence[str | Path],
    out: str | Path,
    device: str,
    verbatim: bool,
    options: dict[str, Any],
) -> Results[Diarization]:
    suffix = Path(out).suffix.lower()
    if suffix not in (".rttm", ".csv", ".html"):
        raise WavesmithError(f"--out {out}: must end in .rttm, .csv or .html.")
    opened = _opened(options, device)
    names = gallery.people if (gallery := opened.get("gallery")) else ()
    path = claim_file(out, OutputKind("an output of diarize", lambda path: _is_own(path, names)), inputs)
    if verbatim and suffix != ".csv":
        raise WavesmithError("--verbatim applies only to a CSV file.")
    listing = listed(inputs)
    if suffix == ".rttm":
        _refuse_shared_names(listing.recordings)
    diarizer = cast(DiarizingModel, load(model, "speaker", device))._diarizer(opened)
    if suffix == ".html":
        from wavesmith.apps.diarization.page import Page

        page = Page()
        results = diarizer.diarize_all(listing, page.add_sound)
        problems = [f"{problem.id} was left out: {problem.cause}." for problem in results.problems]
        write_bytes(path, page.html(results, results.warnings + problems).encode(errors="replace"))
    else:
        results = diarizer.diarize_all(listing)
        if suffix == ".csv":
            _write_table(path, results, verbatim)
        else:
            _write_rttm(path, results)
    turns = sum(len(result.turns) for result in results.values())
    note(f"Wrote {amount_of(turns, 'turns')} to {out}")
    return results


def is_diarization(data: str | Path, options: dict[str, Any]) -> bool:
    """Whether `evaluate` is asked for it: by an option of its own or, given none at all, by RTTM files."""
    if options:
        return not _EVALUATE_OPTIONS.isdisjoint(options)
    return bool(files_ending(".rttm", Path(data)))


def evaluate(saved: SavedModel, data: str | Path, device: str, options: dict[str, Any]) -> dict[str, Any]:
    if foreign := options.keys() - _EVALUATE_OPTIONS:
        raise WavesmithError(f"--{min(foreign).replace('_', '-')} does not apply to diarization.")
    model = cast(DiarizingModel, open_model(saved, device))
    return dict(model.evaluate_diarization(data, **cast(dict[str, Any], _opened(options, device))))


def _opened(options: dict[str, Any], device: str) -> NamingOptions:
    """With what they name in place of paths."""
    opened = dict(options)
    if isinstance(options.get("segmentation"), str | Path):
        opened["segmentation"] = load(options["segmentation"], "segmentation", device)
    if isinstance(options.get("gallery"), str | Path):
        opened["gallery"] = open_gallery(options["gallery"], device)
    return cast(NamingOptions, opened)


def _refuse_shared_names(recordings: Sequence[Recording]) -> None:
    owners = defaultdict(list)
    for recording in recordings:
        owners[recording_name(recording.id)].append(recording.id)
    for name, ids in owners.items():
        if len(ids) > 1:
            raise WavesmithError(f"{some_of(ids)} would share the name {name} in an RTTM file. Write a CSV, or rename.")


def _write_table(path: Path, results: Results[Diarization], verbatim: bool) -> None:
    rows = [[name, *turn] for name, result in results.items() for turn in result.turns]
    write_csv(path, _COLUMNS, rows, verbatim)
    if not verbatim and any(spreadsheet_cell(cell) != cell for row in rows for cell in (row[0], row[-1])):
        note("Some names got an apostrophe, so that a spreadsheet will not run them. --verbatim leaves it out.")


def _write_rttm(path: Path, results: Results[Diarization]) -> None:
    text = rttm_text(
        replace(turn, recording=recording_name(name)) for name, result in results.items() for turn in result.turns
    )
    write_bytes(path, text.encode(errors="replace"))


def _is_own(path: Path, names: Collection[str]) -> bool:
    """RTTM has no room for a mark, and a reference must not be lost. Ours has our precision, and our names or these."""
    match path.suffix.lower():
        case ".csv":
            return first_bytes(path).startswith(f"{','.join(_COLUMNS)}\r\n".encode())
        case ".html":
            return b'content="wavesmith diarize"' in first_bytes(path)
    fields = set(map(as_field, names))
    with path.open(encoding="utf-8") as lines:
        turns = map(_OWN_TURN.fullmatch, lines)
        return all(turn and (turn["number"] or turn["name"] in fields) for turn in turns)
