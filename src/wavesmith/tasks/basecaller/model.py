"""A trained basecaller: calling, evaluating and labelling."""

import re
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.console import counted
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_text
from wavesmith.inference.runtime import Exercise, Runtime
from wavesmith.inference.saved_model import SavedModel
from wavesmith.nanopore.calls import Call, CalledRead, Reference
from wavesmith.nanopore.output import check_format, summary_path, write_calls
from wavesmith.nanopore.reads import Read
from wavesmith.nanopore.scaling import recognise_scaling
from wavesmith.nanopore.simulate import SAMPLE_RATE, generate_levels, simulate
from wavesmith.nanopore.training_folder import is_training_folder, open_chunks
from wavesmith.tasks.basecaller.calling import Caller
from wavesmith.tasks.basecaller.evaluation import chunk_figures, read_figures
from wavesmith.tasks.basecaller.labelling import write_training_folder

_EXERCISE_CHUNKS, _EXERCISE_READS = 100, 10


class BasecallerModel:
    """Returned by `wavesmith.load`. Reads are POD5, FAST5, SLOW5 or BLOW5 files, or folders of them."""

    task = "basecaller"

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        self._saved, self._runtime = saved, runtime

    def call(self, current: np.ndarray, *, decoder: str | None = None, rna: bool | None = None) -> Call:
        """One read, from its current in pA."""
        if current.ndim != 1 or not len(current) or not np.isfinite(current).all():
            raise WavesmithError("The array: expected finite numbers of shape (samples,).")
        caller = Caller(self._saved, self._runtime, decoder=decoder, rna=rna)
        return next(caller.call([Read("", current, 0, 1, caller.signal.sample_rate or SAMPLE_RATE, "", {})])).call

    def basecall(
        self,
        *reads: str | Path,
        out: str | Path,
        reference: str | Path | None = None,
        decoder: str | None = None,
        read_ids: str | Path | None = None,
        min_quality: float = 0.0,
        trim: bool = True,
        rna: bool | None = None,
    ) -> dict[str, Any]:
        """Write FASTQ, SAM or BAM, by the ending of `out`, and a summary beside it. Returns counts.

        `read_ids` is a file that lists the only reads to call. With `rna` unset, RNA is recognised and reversed.
        """
        check_format(out := Path(out))
        if read_ids and summary_path(out).resolve() == Path(read_ids).resolve():
            raise WavesmithError(f"{read_ids}: would be overwritten by the summary of --out {out}.")
        caller = Caller(self._saved, self._runtime, decoder=decoder, trim=trim, rna=rna)
        counts, wanted = caller.counts, _listed_ids(Path(read_ids)) if read_ids else None
        missing, genome = set(wanted or ()), Reference(Path(reference)) if reference else None

        def passing(calls: Iterable[CalledRead]) -> Iterator[CalledRead]:
            for called in counted(calls, "Reads"):
                missing.discard(called.call.read_id)
                bases = len(called.call.sequence)
                fate = "empty" if not bases else "low_quality" if called.call.mean_quality < min_quality else "written"
                counts.update({fate: 1, "bases": bases * (fate == "written")})
                if fate == "written":
                    yield called

        if not self._saved.graph:
            from wavesmith.nn.devices import keep_freed_memory

            keep_freed_memory()
        started, name = time.perf_counter(), f"wavesmith-{self._saved.fingerprint[:8]}"
        write_calls(passing(caller.call(caller.open(reads, wanted))), out, genome, name, caller.signal.scaling)
        if missing:
            caller.warn_once(f"{len(missing):,} listed reads were not found: {some_of(sorted(missing), 3)}")
        totals = {
            key: counts[key] for key in ("reads", "written", "low_quality", "empty", "damaged", "bases", "samples")
        }
        return {**totals, "seconds": time.perf_counter() - started, "warnings": caller.warnings}

    def evaluate(
        self, data: str | Path, *, reference: str | Path | None = None, decoder: str | None = None
    ) -> dict[str, Any]:
        """Identity of reads to a reference, where an unaligned read counts as 0; or accuracy on a training folder."""
        caller = Caller(self._saved, self._runtime, decoder=decoder)
        if reference:
            calls = (called.call for called in counted(caller.call(caller.open([data])), "Reads"))
            figures = read_figures(self._saved, calls, Reference(Path(reference)))
            figures["damaged"] = caller.counts["damaged"]
        elif is_training_folder(Path(data)):
            figures = chunk_figures(self._saved, self._runtime, caller.decoder, chunks := open_chunks(Path(data)))
            fitting, statistics = recognise_scaling(chunks.sample(200).load()[0], caller.signal)
            if caller.signal.scaling not in (*fitting, "pa"):
                caller.warn_once(
                    f"The chunks have {statistics}, which is not the model's {caller.signal.scaling} scaling."
                )
        else:
            raise WavesmithError(f"{data}: is not a training folder. For reads, name their genome with --reference.")
        for warning in figures["warnings"]:
            caller.warn_once(warning)
        return {"task": "basecaller", **figures, "warnings": caller.warnings}

    def label(
        self, *reads: str | Path, reference: str | Path, out: str | Path, chunk: int = 3600, min_identity: float = 0.75
    ) -> dict[str, Any]:
        """Make the training folder `out`, of chunks of `chunk` samples. Returns how many each filter dropped."""
        if not (100 <= chunk <= 50_000 and 0 <= min_identity <= 1):
            raise WavesmithError("A chunk must have 100 to 50,000 samples, and the least identity be from 0 to 1.")
        if (out := Path(out)).is_file() or any(path.is_file() for path in out.rglob("[!.]*")):
            raise WavesmithError(f"{out}: exists and holds other work. Choose a new or empty folder for --out.")
        caller = Caller(self._saved, self._runtime)
        calls = counted(caller.call(caller.open(reads)), "Reads")
        counts = write_training_folder(caller, calls, Reference(Path(reference)), out, chunk, min_identity)
        return counts | {"warnings": caller.warnings}


def _listed_ids(path: Path) -> set[str]:
    """One id a line, or a table with a read_id column, such as a summary."""
    rows = [[cell.strip('"') for cell in re.split(r"[\s,;]+", line.strip())] for line in read_text(path).splitlines()]
    header = next((number for number, row in enumerate(rows) if "read_id" in map(str.lower, row)), None)
    column = 0 if header is None else [cell.lower() for cell in rows[header]].index("read_id")
    return {row[column] for row in rows[0 if header is None else header + 1 :] if len(row) > column} - {""}


MODEL, NUMBERS = BasecallerModel, ("stride", "quality_scale", "quality_bias")


def exercise(saved: SavedModel, data: Path | None) -> Exercise:
    def run(runtime: Runtime) -> float | None:
        caller = Caller(saved, runtime)
        if data and is_training_folder(data):
            chunks = open_chunks(data / "validation" if is_training_folder(data / "validation") else data)
            return float(
                chunk_figures(saved, runtime, caller.decoder, chunks.sample(_EXERCISE_CHUNKS))["mean_accuracy"]
            )
        if data:
            list(caller.call(islice(caller.open([data]), _EXERCISE_READS)))
        else:
            random = np.random.default_rng(0)
            BasecallerModel(saved, runtime).call(simulate(random.integers(1, 5, 2000), generate_levels(), random)[0])
        return None

    return Exercise("mean_accuracy", True, run)
