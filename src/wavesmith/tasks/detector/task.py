"""The detector task, declared."""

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
    from wavesmith.tasks.detector.model import DetectorModel

    return DetectorModel(saved, runtime)


def _network(saved: "SavedModel") -> "nn.Module":
    from wavesmith.tasks.detector.network import DetectorNetwork, DetectorNetworkSettings

    return DetectorNetwork(saved.card.tables(DetectorNetworkSettings, saved.folder), len(saved.card.labels))


def _parity_check(saved: "SavedModel", data: Path | None) -> AbstractContextManager["ParityCheck"]:
    from wavesmith.tasks.detector.parity import parity_check

    return parity_check(saved, data)


def _training() -> "TrainingSpec[Any]":
    from wavesmith.tasks.detector.training import TRAINING

    return TRAINING


def _presenter() -> "Presenter":
    from wavesmith.tasks.detector.presenter import PRESENTER

    return PRESENTER


def _demo(folder: Path, levels: Path | None) -> DemoData:
    from wavesmith.tasks.detector.demo import write_calls

    training = folder / "synthetic-calls-train"
    test = folder / "synthetic-calls-test"
    write_calls(training, range(30))
    write_calls(test, range(30, 40))
    return DemoData(training, test, {}, "recordings with their label files")


DETECTOR = TaskSpec(
    name="detector",
    model=_model,
    evaluate_options=(
        *("collar", "onsets_only", "segment_seconds", "threshold", "regions"),
        *("label_column", "group_column", "robustness", "noise", "rooms"),
    ),
    network=_network,
    parity_check=_parity_check,
    training=_training,
    presenter=_presenter,
    demo=_demo,
)
