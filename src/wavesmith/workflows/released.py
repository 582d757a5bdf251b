"""`models`, and a NAME or hf:OWNER/REPO in place of a MODEL: fetched and imported once, then used offline."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from filelock import FileLock

from wavesmith.data.cache_users import cache_root
from wavesmith.models.card import read_card
from wavesmith.models.store import CARD
from wavesmith.released.catalogue import RELEASED, SPECTRUM
from wavesmith.released.hub import HubModel, hub_model


class ModelEntry(TypedDict):
    name: str
    """What to give as a MODEL."""
    task: str
    use: str
    """What it is good for."""
    licence: str
    """That of the weights."""
    megabytes: int
    """Its size."""
    source: str
    """Its repository, as hf:OWNER/REPO."""
    revision: str | None
    """The commit to which it is pinned, if any."""
    gated: bool
    """Whether its terms must be accepted on the Hugging Face Hub first."""
    fetched: bool
    """Whether it is in the cache."""


class ModelList(TypedDict):
    models: list[ModelEntry]
    """Those that have a name."""
    folder: str
    """Where fetched models are kept."""


def locate(model: str | Path) -> Path:
    """The folder of whatever was given as a MODEL."""
    if str(model) == SPECTRUM and not any((Path(model) / part / CARD).is_file() for part in ("", "model")):
        return _spectrum_folder()
    on_hub = hub_model(model)
    if on_hub is None:
        return Path(model)
    folder = _folder_of(on_hub)
    if (folder / CARD).is_file():
        return folder
    from wavesmith.workflows.import_model import import_from_hub

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / f".{folder.name}.lock"):
        if not (folder / CARD).is_file():
            shutil.rmtree(folder, ignore_errors=True)  # what a killed import left
            import_from_hub(on_hub, folder, None)
    return folder


def _spectrum_folder() -> Path:
    from wavesmith.tasks.common.built_in import spectrum_model

    folder = cache_root() / "models" / SPECTRUM
    folder.mkdir(parents=True, exist_ok=True)
    model = spectrum_model()
    with FileLock(folder.parent / f".{SPECTRUM}.lock"):
        if not (folder / CARD).is_file() or read_card(folder / CARD).settings != model.card.settings:
            replace(model, folder=folder).write()
    return folder


def list_models() -> ModelList:
    entries: list[ModelEntry] = [
        {
            "name": model.name,
            "task": model.task,
            "use": model.use,
            "licence": model.licence,
            "megabytes": model.megabytes,
            "source": f"hf:{model.repository}",
            "revision": model.revision,
            "gated": model.is_gated,
            "fetched": (_folder_of(HubModel(model.repository, model.revision, model)) / CARD).is_file(),
        }
        for model in RELEASED.values()
    ]
    return {"models": entries, "folder": str(cache_root() / "models")}


def _folder_of(model: HubModel) -> Path:
    return cache_root() / "models" / f"{model.repository.replace('/', '--')}@{model.revision or 'main'}"
