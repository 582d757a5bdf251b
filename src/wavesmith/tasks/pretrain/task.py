"""The pretrain task, declared."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavesmith.tasks.spec import DemoData, TaskSpec

if TYPE_CHECKING:
    from torch import nn

    from wavesmith.inference.loaded_model import LoadedModel
    from wavesmith.inference.runtime import ParityCheck, Runtime
    from wavesmith.models.store import SavedModel
    from wavesmith.reports.presenter import Presenter
    from wavesmith.tasks.common.training_spec import TrainingSpec


def _model(saved: "SavedModel", runtime: "Runtime") -> "LoadedModel":
    from wavesmith.tasks.pretrain.model import PretrainedModel

    return PretrainedModel(saved, runtime)


def _network(saved: "SavedModel") -> "nn.Module":
    from wavesmith.nn.networks import FrameNetwork, FrameNetworkSettings

    return FrameNetwork(saved.card.tables(FrameNetworkSettings, saved.folder))


def _parity_check(saved: "SavedModel", data: Path | None) -> AbstractContextManager["ParityCheck"]:
    from wavesmith.tasks.pretrain.parity import parity_check

    return parity_check(saved, data)


def _training() -> "TrainingSpec[Any]":
    from wavesmith.tasks.pretrain.training import TRAINING

    return TRAINING


def _presenter() -> "Presenter":
    from wavesmith.tasks.pretrain.presenter import PRESENTER

    return PRESENTER


def _demo(folder: Path, levels: Path | None) -> DemoData:
    from wavesmith.audio.synthetic import write_words

    training = folder / "synthetic-words-train"
    test = folder / "synthetic-words-test"
    write_words(training, range(60))
    write_words(test, range(60, 80))
    return DemoData(training, test, {"train": training}, "folder of recordings")


PRETRAIN = TaskSpec(
    name="pretrain",
    model=_model,
    evaluate_options=("train", "group_pattern", "label_column", "group_column", "robustness", "noise", "rooms"),
    network=_network,
    parity_check=_parity_check,
    training=_training,
    presenter=_presenter,
    demo=_demo,
)
