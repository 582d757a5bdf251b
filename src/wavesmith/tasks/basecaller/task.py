"""The basecaller task, declared."""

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
    from wavesmith.tasks.basecaller.model import BasecallerModel

    if saved.graph:  # an exported model never imports torch
        return BasecallerModel(saved, runtime)
    from wavesmith.tasks.basecaller.runtimes import fastest

    return BasecallerModel(saved, fastest(saved, runtime))


def _network(saved: "SavedModel") -> "nn.Module":
    from wavesmith.tasks.basecaller.network import BasecallerNetwork, BasecallerNetworkSettings

    return BasecallerNetwork(saved.card.tables(BasecallerNetworkSettings, saved.folder))


def _parity_check(saved: "SavedModel", data: Path | None) -> AbstractContextManager["ParityCheck"]:
    from wavesmith.tasks.basecaller.parity import parity_check

    return parity_check(saved, data)


def _training() -> "TrainingSpec[Any]":
    from wavesmith.tasks.basecaller.training import TRAINING

    return TRAINING


def _presenter() -> "Presenter":
    from wavesmith.tasks.basecaller.presenter import PRESENTER

    return PRESENTER


def _demo(folder: Path, levels: Path | None) -> DemoData:
    from wavesmith.nanopore.level_table import read_level_table
    from wavesmith.nanopore.simulate import generate_levels, write_chunks, write_reads

    table = read_level_table(levels).levels if levels else generate_levels()
    training = folder / "synthetic-chunks"
    reads = folder / "synthetic-reads.slow5"
    reference = folder / "synthetic-genome.fasta"
    write_chunks(training, table, range(300))
    write_reads(reads, reference, table, count=20)
    return DemoData(training, reads, {"reference": reference}, "Bonito-style training folder")


BASECALLER = TaskSpec(
    name="basecaller",
    reads_audio=False,
    model=_model,
    evaluate_options=("reference", "decoder"),
    network=_network,
    parity_check=_parity_check,
    training=_training,
    presenter=_presenter,
    demo=_demo,
)
