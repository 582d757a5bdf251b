"""A trained basecaller: calling and evaluating."""

from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from wavesmith.audio.arrays import as_array
from wavesmith.console import note, tracked, warn
from wavesmith.errors import WavesmithError
from wavesmith.host import freed_memory_kept
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.options import HOW_TO_RESUME, BasecallOptions
from wavesmith.inference.runtime import LazyRuntime, Runtime, opened
from wavesmith.metrics.caveats import with_kinds
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice
from wavesmith.options import check_options, only
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.calling.operation import STANDARD_OUTPUT, BasecallCounts, Basecalling
from wavesmith.tasks.basecaller.calling.records import model_name
from wavesmith.tasks.basecaller.calling.result import Call
from wavesmith.tasks.basecaller.chunks.folder import Chunks, is_training_folder, open_chunks
from wavesmith.tasks.basecaller.evaluation import chunk_metrics, read_metrics
from wavesmith.tasks.basecaller.reads.log import ReadLog
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.tasks.basecaller.reads.scaling import USUAL_SAMPLE_RATE, recognise_scaling
from wavesmith.tasks.basecaller.sequences.reference import Reference


class BasecallerModel(LoadedModel):
    """Reads are POD5, FAST5, SLOW5 or BLOW5 files, or folders of them."""

    _required_numbers = ("stride", "quality_scale", "quality_bias")

    def call(self, current: np.ndarray, *, decoder: str | None = None, rna: bool | None = None) -> Call:
        """One read, from its current in pA."""
        current = as_array(current)
        if current.dtype.kind not in "fiu" or current.ndim != 1 or not len(current) or not np.isfinite(current).all():
            raise WavesmithError("The array: expected finite numbers of shape (samples,).")
        caller = Caller(self._saved, self._runtime, decoder=decoder, rna=rna)
        warn(*caller.notices)
        return next(caller.call([Read("", current, 0, 1, caller.signal.sample_rate or USUAL_SAMPLE_RATE, "", {})])).call

    def basecall(self, *reads: str | Path, out: str | Path, **options: Unpack[BasecallOptions]) -> BasecallCounts:
        """Write FASTQ, gzipped FASTQ, SAM or BAM, by the ending of `out`, and a summary beside it. Returns counts.

        An `out` of "-" is standard output. The same call resumes an interrupted one, and later calls only the files
        that are new or changed.
        """
        check_options(BasecallOptions, options)
        try:
            with freed_memory_kept():
                return Basecalling(self._saved, self._runtime, reads, out, only(BasecallOptions, options)).run()
        except KeyboardInterrupt:
            if str(out) != STANDARD_OUTPUT:
                note(HOW_TO_RESUME)
            raise

    def evaluate(
        self, data: str | Path, *, reference: str | Path | None = None, decoder: str | None = None
    ) -> dict[str, Any]:
        """Identity of reads to a reference, where an unaligned read counts as 0; or accuracy on a training folder."""
        caller = Caller(self._saved, self._runtime, decoder=decoder)
        log = ReadLog()
        if reference:
            calls = (called.call for called in tracked(caller.call(caller.open([data], log)), "Reads"))
            with freed_memory_kept():
                metrics = read_metrics(self._saved, calls, Reference(Path(reference)))
            metrics["damaged"] = log.counts["damaged"]
        elif is_training_folder(Path(data)):
            metrics = self._on_chunks(open_chunks(Path(data)), caller, log)
        else:
            raise WavesmithError(f"{data}: is not a training folder. For reads, name their genome with --reference.")
        log.warn(*metrics["warnings"])
        return with_kinds({"task": "basecaller", **metrics, "warnings": log.warnings})

    def _on_chunks(self, chunks: Chunks, caller: Caller, log: ReadLog) -> dict[str, Any]:
        if model_name(self._saved) in chunks.labelled_from:
            raise WavesmithError(
                f"{chunks.folder}: its labels are this model's own calls, so they cannot judge it. Evaluate on reads "
                "of a known genome, with --reference."
            )
        log.warn(*caller.notices)
        fitting, statistics = recognise_scaling(chunks.sample(200).load()[0], caller.signal)
        if caller.signal.scaling not in fitting:
            text = f"The chunks have {statistics}, which is not the model's {caller.signal.scaling} scaling."
            log.warn(Notice("scaling", text))
        return chunk_metrics(self._saved, self._runtime, caller.decoder, chunks)


def open_basecaller(saved: SavedModel, runtime: Runtime) -> BasecallerModel:
    """An exported model never imports torch."""
    return BasecallerModel(saved, runtime if saved.graph else LazyRuntime(partial(_fastest, saved, runtime)))


def _fastest(saved: SavedModel, runtime: Runtime) -> Runtime:
    from wavesmith.tasks.basecaller.calling.runtimes import fastest

    return fastest(saved, opened(runtime))
