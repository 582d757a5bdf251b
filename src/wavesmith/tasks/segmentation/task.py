"""The segmentation task, declared. Its models load and export, and do not train."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from wavesmith.errors import WavesmithError
from wavesmith.tasks.spec import TaskSpec

if TYPE_CHECKING:
    from torch import nn

    from wavesmith.inference.loaded_model import LoadedModel
    from wavesmith.inference.runtime import ParityCheck, Runtime
    from wavesmith.models.store import SavedModel


def _model(saved: "SavedModel", runtime: "Runtime") -> "LoadedModel":
    from wavesmith.inference.segmentation import SegmentationModel

    return SegmentationModel(saved, runtime)


def _network(saved: "SavedModel") -> "nn.Module":
    from wavesmith.tasks.segmentation.network import PyanNet, SegmentationSettings

    return PyanNet(saved.card.tables(SegmentationSettings, saved.folder).encoder)


def _parity_check(saved: "SavedModel", data: Path | None) -> AbstractContextManager["ParityCheck"]:
    from wavesmith.tasks.segmentation.parity import parity_check

    return parity_check(saved, data)


def _not_trained() -> NoReturn:
    raise WavesmithError("Segmentation models cannot be trained here. Bring one in with `wavesmith import`.")


SEGMENTATION = TaskSpec(
    name="segmentation",
    model=_model,
    network=_network,
    parity_check=_parity_check,
    training=_not_trained,
    presenter=_not_trained,
)
