"""The classifier task, declared."""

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
    from wavesmith.tasks.classifier.model import ClassifierModel

    return ClassifierModel(saved, runtime)


def _network(saved: "SavedModel") -> "nn.Module":
    from wavesmith.tasks.classifier.network import ClassifierNetwork, ClassifierNetworkSettings

    return ClassifierNetwork(saved.card.tables(ClassifierNetworkSettings, saved.folder), len(saved.card.labels))


def _parity_check(saved: "SavedModel", data: Path | None) -> AbstractContextManager["ParityCheck"]:
    from wavesmith.tasks.classifier.parity import parity_check

    return parity_check(saved, data)


def _training() -> "TrainingSpec[Any]":
    from wavesmith.tasks.classifier.training import TRAINING

    return TRAINING


def _presenter() -> "Presenter":
    from wavesmith.tasks.classifier.presenter import PRESENTER

    return PRESENTER


def _demo(folder: Path, levels: Path | None) -> DemoData:
    from wavesmith.audio.synthetic import write_words

    training = folder / "synthetic-words-train"
    test = folder / "synthetic-words-test"
    write_words(training, range(60))
    write_words(test, range(60, 80))
    return DemoData(training, test, {}, "LABEL/clip folders")


CLASSIFIER = TaskSpec(
    name="classifier",
    model=_model,
    evaluate_options=(
        "label_column",
        "group_column",
        "by",
        "by_subject",
        "predictions",
        "robustness",
        "noise",
        "rooms",
    ),
    network=_network,
    parity_check=_parity_check,
    training=_training,
    presenter=_presenter,
    demo=_demo,
)
