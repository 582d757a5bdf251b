"""`inspect`: telling a model, a training folder, reads and a corpus apart, and describing a model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from wavesmith.apps.index.folder import IndexFolder
from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.models.store import CARD, SavedModel, read_model
from wavesmith.released.hub import hub_model
from wavesmith.settings import check
from wavesmith.tasks.basecaller.chunks.folder import is_training_folder
from wavesmith.tasks.basecaller.description import describe_reads, describe_signal, describe_training_folder
from wavesmith.tasks.basecaller.reads.files import READ_SUFFIXES, is_read_file
from wavesmith.tasks.basecaller.reads.scaling import SignalSettings
from wavesmith.walk import walk_files
from wavesmith.workflows import corpora
from wavesmith.workflows.indexes import describe_index
from wavesmith.workflows.released import locate

_WEIGHT_SUFFIXES = {".bin", ".ckpt", ".onnx", ".pdparams", ".pt", ".pth", ".safetensors", ".tar", ".tensor"}
_SEQUENCE_SUFFIXES = {".bam", ".cram", ".fa", ".fasta", ".fastq", ".fq", ".sam"}


def inspect(path: Path, options: ReadOptions, task: str | None = None) -> dict[str, Any]:
    describe: Callable[[Path], dict[str, Any]]
    if IndexFolder(path).exists():
        describe = describe_index
    elif hub_model(path) or _is_model(path):
        describe = _describe_our_model
    elif is_training_folder(path):
        describe = describe_training_folder
    elif _holds_reads(path):
        describe = describe_reads
    elif _is_weights(path):
        describe = _describe_foreign_model
    elif path.is_file() and Path(path.name.lower().removesuffix(".gz")).suffix in _SEQUENCE_SUFFIXES:
        raise WavesmithError(f"{path}: holds sequences, not signal. Give the reads: POD5, FAST5, SLOW5 or BLOW5 files.")
    else:
        try:
            return dict(corpora.inspect(path, options, task))
        except WavesmithError:  # a corpus may have a checkpoint lying in it, so it is tried first
            if not any(map(_is_weights, path.glob("*"))):
                raise
        describe = _describe_foreign_model
    if options.label_column or options.group_column or task:
        raise WavesmithError(f"{path}: is not a corpus of recordings, so it has no column or task to choose.")
    return describe(path)


def _is_model(path: Path) -> bool:
    is_run = (path / "run.json").is_file() and (path / "config.toml").is_file()
    return is_run or (path / CARD).is_file() or (path / "model" / CARD).is_file()


def _is_weights(path: Path) -> bool:
    return path.suffix.lower() in _WEIGHT_SUFFIXES and path.is_file()


def _holds_reads(path: Path) -> bool:
    """And no audio, the first file of which ends the search."""
    is_found = is_read_file(path)
    if path.is_dir():
        for file, _ in walk_files(path, AUDIO_SUFFIXES | READ_SUFFIXES, lambda name, cause: None):
            if Path(file).suffix.lower() in AUDIO_SUFFIXES:
                return False
            is_found = True
    return is_found


def _describe_our_model(path: Path) -> dict[str, Any]:
    return _describe_model(read_model(locate(path)))


def _describe_foreign_model(path: Path) -> dict[str, Any]:
    from wavesmith.importers.registry import convert  # it brings in torch

    advice = "These are another tool's files. `wavesmith import` makes a model folder of them."
    return _describe_model(convert(path, None)) | {"warnings": [advice]}


def _describe_model(saved: SavedModel) -> dict[str, Any]:
    card = saved.card
    description: dict[str, Any] = {
        "kind": "model",
        "task": card.task,
        "encoder": card.settings.get("encoder", {}).get("kind"),
        "weights": sum(array.size for array in saved.weights.values()) or None,
        "sample_rate": card.sample_rate,
        "labels": card.labels,
        "imported": card.imported,
        "licence": card.licence,
        "export": card.export,
        "figures": {name: value for name, value in card.figures.items() if name != "warnings"},
        "warnings": card.figures.get("warnings", []),
    }
    if card.task == "basecaller":
        signal = check(SignalSettings, card.settings.get("signal", {}), saved.folder)
        description |= describe_signal(signal) | {"sample_rate": signal.sample_rate}
    return description
