"""The speaker task, declared."""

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
    from wavesmith.tasks.speaker.model import SpeakerModel

    return SpeakerModel(saved, runtime)


def _network(saved: "SavedModel") -> "nn.Module":
    from wavesmith.tasks.speaker.network import SpeakerNetwork, SpeakerNetworkSettings

    return SpeakerNetwork(saved.card.tables(SpeakerNetworkSettings, saved.folder))


def _parity_check(saved: "SavedModel", data: Path | None) -> AbstractContextManager["ParityCheck"]:
    from wavesmith.tasks.speaker.parity import parity_check

    return parity_check(saved, data)


def _training() -> "TrainingSpec[Any]":
    from wavesmith.tasks.speaker.training import TRAINING

    return TRAINING


def _presenter() -> "Presenter":
    from wavesmith.tasks.speaker.presenter import PRESENTER

    return PRESENTER


def _demo(folder: Path, levels: Path | None) -> DemoData:
    from wavesmith.audio.synthetic import write_voices

    training = folder / "synthetic-train"
    test = folder / "synthetic-test"
    write_voices(training, range(64))
    write_voices(test, range(64, 80))
    return DemoData(training, test, {}, "SPEAKER/[SESSION/]clip folders")


SPEAKER = TaskSpec(
    name="speaker",
    model=_model,
    evaluate_options=("trials", "norm", "cohort_size", "label_column", "group_column", "robustness", "noise", "rooms"),
    network=_network,
    parity_check=_parity_check,
    training=_training,
    presenter=_presenter,
    demo=_demo,
)
