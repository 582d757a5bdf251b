"""Bonito's model folders."""

import re

import numpy as np

from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError
from wavesmith.importers.source import Checkpoint, Importer, Source
from wavesmith.inference.torch_runtime import weights_of
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.settings import as_table, check, merge, read_toml
from wavesmith.tasks.basecaller.task import BASECALLER

_LICENCE = "Oxford Nanopore's released weights, and models trained from them, are for research only."
_MEDMAD_CHEMISTRIES = (None, "r9.4.1", "r10.3", "r10.4")
"""Models for these came before Bonito turned to quantile scaling, in September 2022."""


def recognises(source: Source) -> bool:
    pattern = r"encoder\.((encoder\.)?\d+|transformer_encoder)\."
    return any(re.match(pattern, name) for name in source.checkpoint.tensors)


def convert(source: Source) -> SavedModel:
    # These need the nanopore extra, which no other importer should ask for.
    from wavesmith.tasks.basecaller.bonito_config import read_config
    from wavesmith.tasks.basecaller.network import BasecallerNetwork
    from wavesmith.tasks.basecaller.settings import BasecallerSettings

    checkpoint = source.checkpoint
    path = source.config or checkpoint.path.with_name("config.toml")
    if not path.is_file():
        raise WavesmithError(f"{checkpoint.path}: is a Bonito model without its config.toml. Name that with --config.")
    table = read_config(path)
    table = merge(BASECALLER.training().preset(table.pop("preset", "crf")), table)
    signal = table.setdefault("signal", {})
    if "scaling" not in signal:
        is_early = table["head"]["kind"] == "ctc" or signal.get("chemistry") in _MEDMAD_CHEMISTRIES
        signal["scaling"] = "medmad" if is_early else "quantile"
        note(f"{path}: names no scaling, so {signal['scaling']} is assumed. A [scaling] table would say otherwise.")
    if signal["scaling"] == "pa" and "deviation" not in signal:
        raise WavesmithError(f"{path}: has the pa strategy, and no [standardisation] table with its mean and stdev.")
    settings = check(BasecallerSettings, table, path)
    quality = read_toml(path).get("qscore", {})
    if not quality:
        warn(f"{path}: has no [qscore] calibration, so this model's qualities may promise too much.")
    card = Card(
        task="basecaller",
        settings=as_table(settings),
        labels=list("ACGT"),
        preprocessing={**as_table(settings.signal), "stride": settings.encoder.frame_stride},
        thresholds={"quality_scale": quality.get("scale", 1.0), "quality_bias": quality.get("bias", 0.0)},
        imported=f"Bonito {settings.head.kind.upper()}",
        licence=_LICENCE,
    )
    weights = _paired(checkpoint, weights_of(BasecallerNetwork(settings)))
    if settings.head.kind == "crf":  # Bonito's rows go by state and then edge, and ours by edge and then state
        for name in [name for name in weights if name.startswith("head.")]:
            rows = np.arange(len(weights[name])).reshape(4**settings.head.state_length, -1)
            weights[name] = weights[name][rows.T.ravel()]
    return SavedModel(checkpoint.path, card, weights, {})


def _paired(checkpoint: Checkpoint, wanted: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Names differ between Bonito's versions, so tensors are paired by their order, as it does itself."""

    def learned(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: array for name, array in weights.items() if "num_batches" not in name and "seqdist" not in name}

    ours = learned(wanted)
    theirs = learned(checkpoint.tensors)
    if [a.squeeze().shape for a in ours.values()] != [a.squeeze().shape for a in theirs.values()]:
        raise WavesmithError(f"{checkpoint.path}: its weights do not fit the network of its config.toml.")
    return {name: array.reshape(ours[name].shape) for name, array in zip(ours, theirs.values(), strict=True)}


IMPORTER = Importer("Bonito (CTC and LSTM-CRF)", ("weights_*.tar",), recognises, convert)
