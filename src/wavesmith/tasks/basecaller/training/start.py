"""Starting from another model: its weights, and how hard to train it."""

from typing import Any

import numpy as np
import torch

from wavesmith.console import note
from wavesmith.inference.torch_runtime import load_weights
from wavesmith.models.store import SavedModel
from wavesmith.settings import as_table
from wavesmith.tasks.basecaller.chunks.folder import Chunks
from wavesmith.tasks.basecaller.decoders.decoder import Decoder
from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork, BasecallerNetworkSettings
from wavesmith.tasks.basecaller.training.data import inherited_chemistry
from wavesmith.tasks.basecaller.training.settings import BasecallerSettings
from wavesmith.tasks.common.training_spec import Job

_PROBE_SAMPLES = 60_000
_LEAST_FITTING_ACCURACY = 0.7
"""Unrelated sequences align at 50 to 60%."""
_RATE_AN_ERROR = 0.003
_LEAST_RATE = 1e-5
_ERRORS_TO_CALIBRATE = 2000
_MOST_KEPT_ERROR = 0.1
_AFRESH = {"optimiser.name": "adamw", "optimiser.rate": 0.002}
_LEVELS_AFRESH = {"optimiser.name": "muon", "optimiser.rate": 0.015}


def load_start(network: BasecallerNetwork, settings: BasecallerSettings, init: SavedModel) -> None:
    """A head of another form starts afresh."""
    if init.card.tables(BasecallerNetworkSettings, init.folder).head == settings.head:
        load_weights(network, init)
    else:
        load_weights(network.encoder, init, prefix="encoder.")


def choices_for_start(settings: BasecallerSettings, init: SavedModel | None, training: Chunks) -> dict[str, Any]:
    """The better the start fits, the gentler the steps. One that does not fit is trained like a new network."""
    afresh = _LEVELS_AFRESH if settings.encoder.kind == "levels" else _AFRESH
    if init is None:
        return afresh
    accuracy = _accuracy(settings, init, training)
    if accuracy < _LEAST_FITTING_ACCURACY:
        note(f"The start calls the training chunks at {accuracy:.0%}. It does not fit them, and must learn anew.")
        return afresh
    note(f"The start calls the training chunks at {accuracy:.1%}.")
    rate = float(f"{max(_RATE_AN_ERROR * (1 - accuracy), _LEAST_RATE):.1g}")
    return {"optimiser.name": "adamw", "optimiser.rate": rate, "simulate.share": 0.0}


def kept_calibration(settings: BasecallerSettings, init: SavedModel | None, wrong: np.ndarray) -> dict[str, float]:
    """The start's line for qualities, if validation shows that it calls well, and has too few errors to fit another."""
    if init is None or not len(wrong) or wrong.sum() >= _ERRORS_TO_CALIBRATE or wrong.mean() > _MOST_KEPT_ERROR:
        return {}
    return dict(init.card.thresholds) if Decoder.of(init.card.settings) == Decoder.of(as_table(settings)) else {}


def without_wrong_chemistry(
    settings: BasecallerSettings, job: Job[BasecallerSettings], training: Chunks
) -> BasecallerSettings:
    """A start that does not fit says nothing of the chunks' chemistry, and calling would distrust the right reads."""
    inherited = inherited_chemistry(training, job.settings.signal, job.init)
    if not (job.init and inherited) or _accuracy(settings, job.init, training) >= _LEAST_FITTING_ACCURACY:
        return settings
    note("The start's chemistry is not kept. To record the chunks' own, set signal.chemistry and signal.sample_rate.")
    return settings.model_copy(update={"signal": settings.signal.model_copy(update=dict.fromkeys(inherited))})


def _accuracy(settings: BasecallerSettings, init: SavedModel, training: Chunks) -> float:
    signals, labels, _ = training.sample(max(4, _PROBE_SAMPLES // training.samples)).load()
    with torch.random.fork_rng([]), torch.no_grad():  # a resumed run, which skips this, must draw the same numbers
        network = BasecallerNetwork(settings).eval()
        load_start(network, settings, init)
        scores = network(torch.from_numpy(signals)).nan_to_num_().numpy()
    return float(np.median([accuracy for accuracy, *_ in Decoder.of(as_table(settings)).judge(scores, labels)]))
