"""`enrol` and `evaluate GALLERY`, and opening a gallery with its model."""

from pathlib import Path
from typing import Any, cast

from wavesmith.apps.gallery.enrolment import Enrolment
from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.people import Gallery
from wavesmith.data.in_memory import Data, as_source
from wavesmith.errors import WavesmithError
from wavesmith.inference.options import EnrolOptions
from wavesmith.options import as_flag
from wavesmith.output_folders import claim_folder
from wavesmith.tasks.speaker.model import SpeakerModel
from wavesmith.workflows.load import load

_EVALUATE_OPTIONS = {"false_accept", "threshold", "label_column", "group_column"}


def open_gallery(path: str | Path, device: str = "auto", model: str | Path | None = None) -> Gallery:
    """`model` is run in place of its own."""
    folder = GalleryFolder(Path(path).absolute())
    folder.description()
    return _with_model(folder, device, model)


def enrol(model: str | Path, data: Data, out: str | Path, device: str, options: EnrolOptions) -> Enrolment:
    source = as_source(data)
    folder = GalleryFolder(claim_folder(out, "gallery.json", [source]))
    return _with_model(folder, device, model).enrol(source, **options)


def evaluate(path: str | Path, data: str | Path, device: str, options: dict[str, Any]) -> dict[str, Any]:
    if foreign := options.keys() - _EVALUATE_OPTIONS:
        raise WavesmithError(f"{as_flag(min(foreign))} does not apply to a gallery.")
    return dict(open_gallery(path, device).evaluate(data, **options))


def _with_model(folder: GalleryFolder, device: str, model: str | Path | None) -> Gallery:
    def open_model(place: str | Path) -> SpeakerModel:
        return cast(SpeakerModel, load(place, "speaker", device, is_lazy=True))

    gallery = Gallery(folder, open_model)
    if model is not None:
        gallery.use_model(open_model(model))
    return gallery
