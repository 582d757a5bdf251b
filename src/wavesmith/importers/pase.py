"""PASE's encoder checkpoints."""

import math
from pathlib import Path

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError
from wavesmith.importers.source import Importer, Source, Tensors
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.nn.encoders.pase import PaseSettings
from wavesmith.settings import Table, Whole, as_table, check, merge
from wavesmith.tasks.pretrain.pase_config import read_config
from wavesmith.tasks.pretrain.settings import PretrainSettings
from wavesmith.tasks.registry import PRETRAIN

_NAMES = (
    (r"^blocks\.0\.conv\.(low|band)_hz_", r"blocks.0.conv.\1"),
    (r"^denseskips", "skips"),
    (r"^rnn\.layers\.(\d+)\.linear", r"recurrent.\1.gates"),
    (r"^rnn\.(\w+)_l(\d+)_reverse", r"recurrent.\2.backwards.\1_l0"),
    (r"^rnn\.(\w+)_l(\d+)", r"recurrent.\2.forwards.\1_l0"),
    (r"^W\.", "project."),
    (r"^norm_out", "norm"),
    (r"^", "encoder."),
)


def recognises(source: Source) -> bool:
    return "blocks.0.conv.low_hz_" in source.checkpoint.tensors


def convert(source: Source) -> SavedModel:
    checkpoint = source.checkpoint
    weights = checkpoint.tensors.renamed(_NAMES)
    for name, array in weights.items():
        if name.endswith(("conv.low", "conv.band")):
            weights[name] = array.ravel()
        elif name.endswith("gates.weight"):
            weights[name] = array[:, :, None]
    encoder = read_config(source.config).get("encoder") if source.config else _encoder_of(weights, checkpoint.path)
    if encoder is None:
        raise WavesmithError(f"{source.config}: is not PASE's frontend JSON.")
    hop = math.prod(encoder.get("strides", PaseSettings().strides))
    changes = {"encoder": Whole(encoder), "workers": {"cchunk": {"weight": float(hop == 160)}}}
    settings = check(PretrainSettings, merge(PRETRAIN.training().preset("pase+"), changes), checkpoint.path)
    preprocessing = {"sample_rate": SAMPLE_RATE, "samples_a_frame": settings.samples_a_frame}
    card = Card(task="pretrain", settings=as_table(settings), preprocessing=preprocessing, imported="PASE")
    return SavedModel(checkpoint.path, card, weights, {})


def _encoder_of(weights: Tensors, path: Path) -> Table:
    """Strides and the first block's width are not in the weights, so they are taken to be the published ones."""
    published = PaseSettings()
    blocks = sum(name.endswith(".act.weight") for name in weights)
    if blocks != len(published.widths):
        raise WavesmithError(f"{path}: has {blocks} blocks, not the published 8. Give its frontend JSON with --config.")
    size, inputs, _ = weights.shape("encoder.project.weight", 3)
    gates = weights.get("encoder.recurrent.0.forwards.weight_hh_l0")
    layers = len({name.split(".")[2] for name in weights if ".recurrent." in name})
    cell = "qrnn" if layers else "none"
    if gates is not None:
        cell = "lstm" if len(gates) == 2 * inputs else "gru"
    widths = [weights.shape(f"encoder.blocks.{block}.conv.weight", 3)[2] for block in range(1, blocks)]
    return {
        "kind": "pase",
        "widths": [published.widths[0], *widths],
        "channels": [len(weights[f"encoder.blocks.{block}.norm.weight"]) for block in range(blocks)],
        "size": size,
        "skips": "encoder.skips.0.weight" in weights,
        "normalise": "encoder.norm.running_mean" in weights,
        "recurrent": cell,
    } | ({"recurrent_size": inputs, "recurrent_layers": layers} if layers else {})


IMPORTER = Importer("PASE and PASE+", ("FE_e*.ckpt",), recognises, convert)
