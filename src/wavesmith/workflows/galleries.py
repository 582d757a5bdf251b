"""`enrol` and `evaluate GALLERY`, and opening a gallery with its model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.people import Enrolment, Gallery
from wavesmith.errors import WavesmithError
from wavesmith.output_folders import claim_folder
from wavesmith.released.hub import hub_model
from wavesmith.workflows.load import load

if TYPE_CHECKING:
    from wavesmith.tasks.speaker.model import SpeakerModel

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


def evaluate(path: str | Path, data: str | Path, device: str, options: dict[str, Any]) -> dict[str, Any]:
    if foreign := options.keys() - _EVALUATE_OPTIONS:
        raise WavesmithError(f"--{min(foreign).replace('_', '-')} does not apply to a gallery.")
    return dict(open_gallery(path, device).evaluate(data, **options))


def _speaker_model(model: str | Path, device: str) -> "SpeakerModel":
    return cast("SpeakerModel", load(model, "speaker", device, is_lazy=True))
