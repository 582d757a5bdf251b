"""Checkpoints of deepspeech.pytorch and its classifier fork."""

from numbers import Real
from typing import Any

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.errors import WavesmithError
from wavesmith.importers.source import Checkpoint, Importer, Record, Source, Tensors
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.settings import Table, as_table, check, merge
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.registry import CLASSIFIER

_NAMES = (
    (r"^conv\.seq_module\.0", "encoder.convolutions.0.conv"),
    (r"^conv\.seq_module\.1", "encoder.convolutions.0.norm"),
    (r"^conv\.seq_module\.3", "encoder.convolutions.1.conv"),
    (r"^conv\.seq_module\.4", "encoder.convolutions.1.norm"),
    (r"^rnns\.(\d+)\.rnn\.(\w+)_reverse$", r"encoder.recurrent.\1.backwards.\2"),
    (r"^rnns\.(\d+)\.rnn", r"encoder.recurrent.\1.forwards"),
    (r"^rnns\.(\d+)\.batch_norm\.module", r"encoder.recurrent.\1.norm"),
    (r"^lookahead\..*weight", "encoder.lookahead.weight"),
    (r"^fc\.0\.module\.0", "encoder.norm"),
    (r"^fc\.0\.module\.1", "head"),
)
_CELLS = {4: "lstm", 3: "gru", 1: "rnn"}
_AUDIO_TYPES: dict[str, type] = {"sample_rate": Real, "window_size": Real, "window_stride": Real, "window": str}
_WINDOW_SECONDS = 100.0
"""The original reads a recording whole. This is as near to that as bounded memory allows."""


def recognises(source: Source) -> bool:
    return "conv.seq_module.0.weight" in source.checkpoint.tensors


def convert(source: Source) -> SavedModel:
    source.refuse_config("deepspeech.pytorch")
    checkpoint = source.checkpoint
    weights = checkpoint.tensors.renamed(_NAMES)
    weights["blend"] = np.ones(1, np.float32)
    for name in [name for name in weights if ".weight_" in name]:  # early versions had no recurrent biases
        weights.setdefault(name.replace(".weight_", ".bias_"), np.zeros(len(weights[name]), np.float32))
    changes = {"encoder": _encoder(weights), "features": _features(checkpoint)}
    settings = check(ClassifierSettings, merge(CLASSIFIER.training().preset("deepspeech2"), changes), checkpoint.path)
    card = Card(
        task="classifier",
        settings=as_table(settings),
        labels=_labels(checkpoint, len(weights["head.weight"])),
        preprocessing={"sample_rate": SAMPLE_RATE, "window_seconds": _WINDOW_SECONDS},
        imported="deepspeech.pytorch",
    )
    warn("An imported classifier's confidence is not calibrated.")
    return SavedModel(checkpoint.path, card, weights, {})


def _encoder(weights: Tensors) -> Table:
    gates, hidden = weights.shape("encoder.recurrent.0.forwards.weight_hh_l0", 2)
    lookahead = weights.get("encoder.lookahead.weight")
    if gates / hidden not in _CELLS:
        raise WavesmithError(f"{weights.path}: its recurrent layers are none of {', '.join(_CELLS.values())}.")
    return {
        "conv_channels": len(weights["encoder.convolutions.0.conv.weight"]),
        "conv_norm": "encoder.convolutions.0.norm.weight" in weights,
        "cell": _CELLS[gates // hidden],
        "hidden": hidden,
        "layers": sum(name.endswith("forwards.weight_hh_l0") for name in weights),
        "bidirectional": lookahead is None,
        "readout": "last",
    } | ({} if lookahead is None else {"lookahead": lookahead.shape[-1]})


def _described(checkpoint: Checkpoint) -> dict[str, Any]:
    """V3.0 keeps among Lightning's hyperparameters what earlier versions keep at the top."""
    parameters = checkpoint.fields.get("hyper_parameters")
    return parameters if isinstance(parameters, dict) else checkpoint.fields


def _audio_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """From a dict up to v2.0, and later from an OmegaConf node or its dataclass."""
    described = _described(checkpoint)
    stored = described.get("spect_cfg") or described.get("audio_conf") or {}
    # With the config objects, librosa's periodic windows took the place of SciPy's symmetric ones.
    periodic = isinstance(stored, Record)
    if periodic:
        stored = getattr(stored, "_content", vars(stored))
    if not isinstance(stored, dict):
        raise WavesmithError(f"{checkpoint.path}: its audio settings cannot be read.")
    audio = {name: _plain(stored[name]) for name in _AUDIO_TYPES if name in stored}
    for name, value in audio.items():
        if not isinstance(value, _AUDIO_TYPES[name]):
            raise WavesmithError(f"{checkpoint.path}: its audio setting {name} is {value!r}, which cannot be used.")
    return audio | {"periodic": periodic}


def _plain(value: object) -> object:
    """A node holds its value, and a member of an enum is made from its own."""
    value = getattr(value, "_val", value)
    arguments = vars(value).get("arguments") if isinstance(value, Record) else None
    return arguments[0] if arguments else value


def _features(checkpoint: Checkpoint) -> Table:
    audio = _audio_settings(checkpoint)
    rate = audio.get("sample_rate", SAMPLE_RATE)
    if rate != SAMPLE_RATE:
        raise WavesmithError(f"{checkpoint.path}: was trained at {rate} Hz, and only {SAMPLE_RATE} Hz can be imported.")
    window, hop = (int(SAMPLE_RATE * audio.get(*pair)) for pair in (("window_size", 0.02), ("window_stride", 0.01)))
    return {"window": window, "hop": hop, "taper": audio.get("window", "hamming"), "periodic": audio["periodic"]}


def _labels(checkpoint: Checkpoint, classes: int) -> list[str]:
    labels = [str(label) for label in _described(checkpoint).get("labels") or ()]
    if len(set(labels)) != classes or len(labels) != classes:
        warn(f"{checkpoint.path} does not name its {classes} classes, so they are numbered from 0.")
        return [str(number) for number in range(classes)]
    if {" ", "'"} <= set(labels):
        warn("These labels are an alphabet. A speech recogniser classifies nothing until it is trained with --init.")
    return labels


IMPORTER = Importer("DeepSpeech2 (deepspeech.pytorch)", ("*.pth", "*.ckpt"), recognises, convert)
