"""`enrol`, `identify` and `evaluate GALLERY`: opening a gallery with its model, and the file of names."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.people import Enrolment, Gallery
from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.files import spreadsheet_cell, write_csv
from wavesmith.inference.inputs import Results
from wavesmith.output_folders import claim_folder
from wavesmith.outputs import OutputKind, claim_file, first_bytes
from wavesmith.released.hub import hub_model
from wavesmith.text import amount_of
from wavesmith.workflows.load import load

if TYPE_CHECKING:
    from wavesmith.tasks.speaker.model import SpeakerModel

_COLUMNS = ["path", "name", "score"]
_SEGMENT_COLUMNS = [*_COLUMNS, "start", "end"]
_EVALUATE_OPTIONS = {"false_accept", "threshold", "label_column", "group_column"}


def open_gallery(path: str | Path, device: str = "auto", model: str | Path | None = None) -> Gallery:
    """`model` says where its model is now."""
    folder = GalleryFolder(Path(path).absolute())
    description = folder.description()

    def open_model() -> "SpeakerModel":
        places = [model] if model else folder.model_places()
        if not places:
            raise WavesmithError(
                f"{path}: its model is no longer at {description.model}. `wavesmith identify --model` says where it "
                "is now, and `wavesmith enrol` with it records that."
            )
        for place in places[:-1]:
            opened = _speaker_model(place, device)
            if opened._saved.fingerprint == description.model_fingerprint:
                return opened
        return _speaker_model(places[-1], device)

    return Gallery(folder, open_model)


def enrol(
    model: str | Path,
    data: str | Path,
    out: str | Path,
    device: str,
    name: str | None,
    label_column: str | None,
    group_column: str | None,
) -> Enrolment:
    folder = GalleryFolder(claim_folder(out, "gallery.json", [data]))
    gallery = Gallery(folder, lambda: _speaker_model(model, device))
    place = str(model) if hub_model(model) else Path(model)
    return gallery._enrol(data, name, label_column, group_column, place)


def identify(
    gallery: Gallery, inputs: Sequence[str | Path], out: str | Path, segments: bool, verbatim: bool, **point: Any
) -> Results[Any]:
    path = claim_file(out, OutputKind("an output of identify", _holds_names), inputs)
    results: Results[Any]
    if segments:
        results = gallery.segments_all(*inputs, **point)
        rows = [[name, p.name, p.score, p.start, p.end] for name, passages in results.items() for p in passages]
        summary = f"{amount_of(len(rows), 'segments')} of {amount_of(len(results), 'recordings')}"
    else:
        results = gallery.identify_all(*inputs, **point)
        rows = [[name, match.name or "", match.score] for name, match in results.items()]
        summary = f"{amount_of(len(rows), 'rows')}, {sum(not row[1] for row in rows):,} of them unknown,"
    write_csv(path, _SEGMENT_COLUMNS if segments else _COLUMNS, rows, verbatim)
    if not verbatim and any(spreadsheet_cell(cell) != cell for row in rows for cell in row[:2]):
        note("Some cells got an apostrophe, so that a spreadsheet will not run them. --verbatim leaves it out.")
    note(f"Wrote {summary} to {out}")
    return results


def evaluate(path: str | Path, data: str | Path, device: str, options: dict[str, Any]) -> dict[str, Any]:
    if foreign := options.keys() - _EVALUATE_OPTIONS:
        raise WavesmithError(f"--{min(foreign).replace('_', '-')} does not apply to a gallery.")
    return dict(open_gallery(path, device).evaluate(data, **options))


def _speaker_model(model: str | Path, device: str) -> "SpeakerModel":
    return cast("SpeakerModel", load(model, "speaker", device))


def _holds_names(path: Path) -> bool:
    return first_bytes(path).partition(b"\r\n")[0].decode().split(",") in (_COLUMNS, _SEGMENT_COLUMNS)
