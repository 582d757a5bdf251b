"""Bonito's model folders, and what Dorado's share with them. Only a conversion asks for the nanopore extra."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError, some_of
from wavesmith.importers.source import Importer, Source, Tensors
from wavesmith.inference.torch_runtime import weights_of
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import size_limited
from wavesmith.settings import Section, Table, as_table, check, merge, read_toml
from wavesmith.tasks.basecaller.interchange.read_config import CAUTIOUS_QSCORE, read_config
from wavesmith.tasks.registry import BASECALLER

if TYPE_CHECKING:
    from wavesmith.tasks.basecaller.training.settings import BasecallerSettings

Weights = dict[str, np.ndarray]
Pairing = Callable[[Tensors, Weights, "BasecallerSettings"], Weights]
"""Their tensors under the names, and in the shapes, of the wanted ones."""

_LICENCE = "Oxford Nanopore's released weights, and models trained from them, are for research only."
_UNLEARNED = re.compile(r"num_batches|seqdist|deepnorm_alpha|rotary_emb")


class _Qscore(Section):
    scale: float = 1.0
    bias: float = 0.0


def recognises(source: Source) -> bool:
    pattern = r"encoder\.((encoder\.)?\d+|transformer_encoder)\."
    return any(re.match(pattern, name) for name in source.checkpoint.tensors)


def convert(source: Source) -> SavedModel:
    checkpoint = source.checkpoint
    path = source.config or checkpoint.path.with_name("config.toml")
    if not path.is_file():
        raise WavesmithError(f"{checkpoint.path}: is a Bonito model without its config.toml. Name that with --config.")
    table = config_table(path)
    if table["encoder"]["kind"] == "transformer":
        return basecaller("Bonito", table, path, checkpoint.tensors.renamed([(r"^encoder\.", "")]), named)
    return basecaller("Bonito", table, path, checkpoint.tensors, _in_order)


def config_table(path: Path) -> Table:
    """A config.toml as a whole table of settings."""
    table = read_config(path)
    table = merge(BASECALLER.training().preset(table.pop("preset", "crf")), table)
    signal = table.setdefault("signal", {})
    if "scaling" not in signal:
        # Quantile scaling came in September 2022, and with it configs that list their layers or give their rate.
        config = read_toml(path)
        is_early = "type" not in config.get("encoder", {}) and "run_info" not in config
        signal["scaling"] = "medmad" if is_early else "quantile"
        note(f"{path}: names no scaling, so {signal['scaling']} is assumed. A [scaling] table would say otherwise.")
    if signal["scaling"] == "pa" and "deviation" not in signal:
        raise WavesmithError(f"{path}: has the pa strategy, and no [standardisation] table with its mean and stdev.")
    return table


def basecaller(tool: str, table: Table, config: Path, tensors: Tensors, pair: Pairing) -> SavedModel:
    from wavesmith.tasks.basecaller.interchange.tensor_names import with_rows_transposed
    from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork
    from wavesmith.tasks.basecaller.training.settings import BasecallerSettings

    if table["head"]["kind"] == "crf":  # [qscore] calibrates Dorado's measure
        calling = {"qualities": "dorado", "decoder": "viterbi", "int8": table["encoder"]["kind"] == "serial"}
        table = merge({"calling": calling}, table)
    settings = check(BasecallerSettings, table, config)
    with size_limited(config):
        fresh = weights_of(BasecallerNetwork(settings))
    weights = fresh | pair(_learned(tensors), _learned(Tensors(config, fresh)), settings)
    if settings.head.kind == "crf":
        weights = with_rows_transposed(weights, 4**settings.head.state_length)
    card = Card(
        task="basecaller",
        settings=as_table(settings),
        labels=list("ACGT"),
        preprocessing={**as_table(settings.signal), "stride": settings.encoder.frame_stride},
        thresholds=_calibration(config, settings.head.kind),
        imported=f"{tool} {'transformer' if settings.encoder.kind == 'transformer' else settings.head.kind.upper()}",
        licence=_LICENCE,
    )
    return SavedModel(tensors.path, card, weights, {})


def named(theirs: Tensors, wanted: Weights, settings: "BasecallerSettings") -> Weights:
    from wavesmith.tasks.basecaller.interchange.tensor_names import their_names

    names = their_names(wanted, settings, count_clamps=False)
    unfit = [name for ours, name in names.items() if theirs[name].squeeze().shape != wanted[ours].squeeze().shape]
    if unfit := unfit + sorted(theirs.keys() - names.values()):
        raise WavesmithError(f"{theirs.path}: its weights do not fit its config.toml, at {some_of(unfit, 3)}")
    return {ours: theirs[name].reshape(wanted[ours].shape) for ours, name in names.items()}


def _in_order(theirs: Tensors, wanted: Weights, settings: "BasecallerSettings") -> Weights:
    """Names differ between Bonito's versions, so tensors are paired by their order, as it does itself."""
    if [a.squeeze().shape for a in wanted.values()] != [a.squeeze().shape for a in theirs.values()]:
        raise WavesmithError(f"{theirs.path}: its weights do not fit the network of its config.toml.")
    return {name: array.reshape(wanted[name].shape) for name, array in zip(wanted, theirs.values(), strict=True)}


def _learned(tensors: Tensors) -> Tensors:
    return Tensors(tensors.path, {name: array for name, array in tensors.items() if not _UNLEARNED.search(name)})


def _calibration(config: Path, head: str) -> dict[str, float]:
    stated = read_toml(config).get("qscore")
    if not isinstance(stated, dict):
        warn(f"{config}: has no [qscore], so its qualities are set cautiously low. Training with --init fits them.")
        stated = CAUTIOUS_QSCORE
    line = check(_Qscore, {key: stated[key] for key in stated.keys() & _Qscore.model_fields}, config)
    if head == "crf":
        return {"quality_scale": line.scale, "quality_bias": line.bias}
    # A CTC model's line does not suit our measure of a base's doubt, and is kept only for an export.
    cautious = {f"quality_{key}": value for key, value in CAUTIOUS_QSCORE.items()}
    return cautious | {"bonito_scale": line.scale, "bonito_bias": line.bias}


IMPORTER = Importer("Bonito (CTC, LSTM and transformer)", ("weights_*.tar",), recognises, convert)
