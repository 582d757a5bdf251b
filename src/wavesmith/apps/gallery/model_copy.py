"""A gallery's model: its own copy, and whether another may stand in for it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.probes import Probes
from wavesmith.errors import WavesmithError
from wavesmith.tasks.speaker.model import SpeakerModel

OpenModel = Callable[[str | Path], SpeakerModel]


def own_model(folder: GalleryFolder, open_model: OpenModel) -> SpeakerModel:
    """The one that made its vectors. A gallery of format 1 has no copy, and only says where that was."""
    description = folder.description()
    for place in folder.model_places():
        model = open_model(place)
        if model._saved.fingerprint == description.model_fingerprint:
            return model
    where = folder.copy if folder.has_copy() else description.model
    raise WavesmithError(
        f"{folder.path}: its model is no longer at {where}. `wavesmith identify --model` says where it "
        "is now, and `wavesmith enrol` with it gives the gallery a copy."
    )


def check_model(folder: GalleryFolder, model: SpeakerModel, open_model: OpenModel) -> None:
    """Refuse one that is neither the gallery's model, nor an export or the source of that."""
    if model._saved.fingerprint == folder.description().model_fingerprint:
        return
    probes = folder.probes() if folder.has_copy() else Probes.of(own_model(folder, open_model))
    if not probes.agree_with(model):
        own = folder.copy if folder.has_copy() else folder.description().model
        raise WavesmithError(
            f"{folder.path}: was enrolled with other weights than those of {model._saved.folder}, so their vectors "
            f"cannot be compared. Use its own model, {own}, or move its people to a new gallery with "
            "`wavesmith enrol MODEL GALLERY --out NEW`."
        )


def model_to_keep(folder: GalleryFolder, model: SpeakerModel | None, open_model: OpenModel) -> SpeakerModel | None:
    """The one to copy into the gallery as it is written, if any. `model` is in use, and has passed the check."""
    if not folder.exists():
        return model
    if folder.has_copy() and (model is None or model._saved.folder == folder.copy):
        return None
    is_same = model is not None and model._saved.fingerprint == folder.description().model_fingerprint
    # A model that cannot be found or read must not stand in the way of removing someone.
    with suppress(WavesmithError):
        own = own_model(folder, open_model)
        if model and is_same and model._calibration not in (None, own._calibration):
            return model
        return None if folder.has_copy() else own
    return model if is_same else None
