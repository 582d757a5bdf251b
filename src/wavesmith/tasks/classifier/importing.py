"""Checkpoints of deepspeech.pytorch and its classifier fork."""

from typing import Any

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.errors import WavesmithError
from wavesmith.inference.foreign import Checkpoint
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.settings import Table, as_table, check, merge
from wavesmith.tasks.base import read_preset
from wavesmith.tasks.classifier.settings import ClassifierSettings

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
_WINDOW_SECONDS = 100.0
"""The original reads a recording whole. This is as near to that as bounded memory allows."""


def convert(checkpoint: Checkpoint) -> SavedModel | None:
    if "conv.seq_module.0.weight" not in checkpoint.tensors:
        return None
    if checkpoint.config:
        raise WavesmithError(f"--config does not apply to {checkpoint.path}, which holds its own settings.")
    weights = checkpoint.renamed(_NAMES) | {"blend": np.ones(1, np.float32)}
    for name in [name for name in weights if ".weight_" in name]:  # early versions had no recurrent biases
        weights.setdefault(name.replace(".weight_", ".bias_"), np.zeros(len(weights[name]), np.float32))
    changes = {"encoder": _encoder(weights), "features": _features(checkpoint)}
    settings = check(ClassifierSettings, merge(read_preset("classifier", "deepspeech2"), changes), checkpoint.path)
    card = Card(
        task="classifier",
        settings=as_table(settings),
        labels=_labels(checkpoint, len(weights["head.weight"])),
        preprocessing={"sample_rate": SAMPLE_RATE, "window_seconds": _WINDOW_SECONDS},
        imported="deepspeech.pytorch",
    )
    warn("An imported classifier's confidence is not calibrated.")
    return SavedModel(checkpoint.path, card, weights, {})


def _encoder(weights: dict[str, np.ndarray]) -> Table:
    recurrent, lookahead = weights["encoder.recurrent.0.forwards.weight_hh_l0"], weights.get("encoder.lookahead.weight")
    return {
        "conv_channels": len(weights["encoder.convolutions.0.conv.weight"]),
        "conv_norm": "encoder.convolutions.0.norm.weight" in weights,
        "cell": _CELLS[recurrent.shape[0] // recurrent.shape[1]],
        "hidden": recurrent.shape[1],
        "layers": sum(name.endswith("forwards.weight_hh_l0") for name in weights),
        "bidirectional": lookahead is None,
        "readout": "last",
    } | ({} if lookahead is None else {"lookahead": lookahead.shape[-1]})


def _features(checkpoint: Checkpoint) -> Table:
    audio: dict[str, Any] = checkpoint.fields.get("audio_conf") or {}
    if (rate := audio.get("sample_rate", SAMPLE_RATE)) != SAMPLE_RATE:
        raise WavesmithError(f"{checkpoint.path}: was trained at {rate} Hz, and only {SAMPLE_RATE} Hz can be imported.")
    window, hop = (int(SAMPLE_RATE * audio.get(*pair)) for pair in (("window_size", 0.02), ("window_stride", 0.01)))
    return {"window": window, "hop": hop, "taper": audio.get("window", "hamming")}


def _labels(checkpoint: Checkpoint, classes: int) -> list[str]:
    labels = [str(label) for label in checkpoint.fields.get("labels") or ()]
    if len(set(labels)) != classes or len(labels) != classes:
        warn(f"{checkpoint.path} does not name its {classes} classes, so they are numbered from 0.")
        return [str(number) for number in range(classes)]
    if {" ", "'"} <= set(labels):
        warn("These labels are an alphabet. A speech recogniser classifies nothing until it is trained with --init.")
    return labels
