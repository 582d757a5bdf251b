"""The work on which an exported basecaller is compared with its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from wavesmith.inference.parity_check import Outcomes, ParityCheck
from wavesmith.inference.runtime import Runtime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.chunks.folder import Chunks, is_training_folder, open_chunks
from wavesmith.tasks.basecaller.evaluation import judged_chunks
from wavesmith.tasks.basecaller.model import BasecallerModel
from wavesmith.tasks.basecaller.reads.log import ReadLog
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, simulate

_MOST_CHUNKS = 100
_MOST_READS = 10


def labelled_sample(data: Path | None) -> Chunks | None:
    if not (data and is_training_folder(data)):
        return None
    return open_chunks(data / "validation" if is_training_folder(data / "validation") else data).sample(_MOST_CHUNKS)


@contextmanager
def parity_check(saved: SavedModel, data: Path | None) -> Iterator[ParityCheck]:
    def run(runtime: Runtime) -> Outcomes | None:
        caller = Caller(saved, runtime)
        if (chunks := labelled_sample(data)) is not None:
            return Outcomes.mean_of([accuracy for accuracy, *_ in judged_chunks(runtime, caller.decoder, chunks)])
        if data:
            list(caller.call(islice(caller.open([data], ReadLog()), _MOST_READS)))
        else:
            random = np.random.default_rng(0)
            BasecallerModel(saved, runtime).call(simulate(random.integers(1, 5, 2000), generate_levels(), random)[0])
        return None

    yield ParityCheck("mean_accuracy", True, run)
