"""How much of training is simulated, and the simulator for it."""

from pathlib import Path

import numpy as np

from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError
from wavesmith.tasks.basecaller.chunks.folder import Chunks
from wavesmith.tasks.basecaller.simulation.fitted import FittedSimulator
from wavesmith.tasks.basecaller.simulation.level_table import read_level_table
from wavesmith.tasks.basecaller.simulation.pore_model import CONTEXT
from wavesmith.tasks.basecaller.training.settings import SimulateSettings

_PASSES_OVER_REAL = 20
"""A small network starts to memorise real chunks after about this many, since synthetic ones hold their pieces too."""
_LEAST_SHARE = 0.25
MOST_SHARE = 0.9
_MOST_FITTED_SAMPLES = 3_000_000
_LEAST_BASES = 20_000
_LEAST_CHUNK_BASES = 5 * CONTEXT
_LEAST_EXPLAINED = 0.8
_LEAST_TABLE_CORRELATION = 0.85
"""A DNA pore's own table gives about 0.97, and another's 0.75."""


def suitable_share(training: Chunks, budget_samples: float) -> float:
    """Simulated chunks fill whatever of the budget the real ones could not use well."""
    share = 1 - _PASSES_OVER_REAL * len(training) * training.samples / max(budget_samples, 1)
    if share < _LEAST_SHARE or _fittable(training).lengths.sum() < _LEAST_BASES:
        return 0.0
    return min(round(share, 2), MOST_SHARE)


def fit_simulator(training: Chunks, settings: SimulateSettings) -> FittedSimulator:
    table = read_level_table(Path(settings.levels)) if settings.levels else None
    chunks = _fittable(training)
    if not len(chunks):
        raise WavesmithError(
            f"{training.folder}: a simulator needs chunks of {_LEAST_CHUNK_BASES} bases or more. Set simulate.share=0."
        )
    signals, labels, lengths = chunks.sample(_MOST_FITTED_SAMPLES // chunks.samples).load()
    simulator = FittedSimulator(signals, [row[:length] for row, length in zip(labels, lengths, strict=True)], table)
    note(
        f"{settings.share:.0%} of each batch is synthetic, from a simulator whose levels explain "
        f"{simulator.explained:.0%} of the training current."
    )
    if simulator.explained < _LEAST_EXPLAINED:
        warn("The simulator fits the training chunks badly. Compare a run with simulate.share=0.")
    if simulator.table_correlation is not None and simulator.table_correlation < _LEAST_TABLE_CORRELATION:
        warn(
            f"{settings.levels}: its levels correlate with the training current at only "
            f"{simulator.table_correlation:.2f}. It may be another pore's, or the bases may be modified."
        )
    return simulator


def _fittable(chunks: Chunks) -> Chunks:
    return chunks.select(np.logical_and(chunks.lengths >= _LEAST_CHUNK_BASES, 2 * chunks.lengths < chunks.samples))
