"""A user's own task, declared."""

from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavesmith.tasks.spec import TaskSpec

if TYPE_CHECKING:
    from torch import nn

    from wavesmith.inference.loaded_model import LoadedModel
    from wavesmith.inference.runtime import ParityCheck, Runtime
    from wavesmith.models.store import SavedModel
    from wavesmith.reports.presenter import Presenter
    from wavesmith.tasks.common.training_spec import TrainingSpec


def _model(saved: "SavedModel", runtime: "Runtime") -> "LoadedModel":
    from wavesmith.tasks.custom.model import CustomModel

    return CustomModel(saved, runtime)


def _network(saved: "SavedModel") -> "nn.Module":
    from wavesmith.nn.networks import ClipNetworkSettings
    from wavesmith.tasks.custom.network import CustomNetwork

    return CustomNetwork(saved.card.tables(ClipNetworkSettings, saved.folder), saved.card.task)


def _parity_check(saved: "SavedModel", data: Path | None) -> AbstractContextManager["ParityCheck"]:
    from wavesmith.tasks.custom.parity import parity_check

    return parity_check(saved, data)


def _training(name: str) -> "TrainingSpec[Any]":
    from wavesmith.tasks.custom.training import training_spec

    return training_spec(name)


def _presenter() -> "Presenter":
    from wavesmith.tasks.custom.presenter import PRESENTER

    return PRESENTER


def custom_task(name: str) -> TaskSpec:
    return TaskSpec(
        name=name,
        model=_model,
        evaluate_options=("label_column", "group_column", "robustness", "noise", "rooms"),
        network=_network,
        parity_check=_parity_check,
        training=partial(_training, name),
        presenter=_presenter,
    )
