"""A trained basecaller: calling, evaluating and labelling."""

from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.audio.arrays import as_array
from wavesmith.console import counted
from wavesmith.errors import WavesmithError
from wavesmith.host import freed_memory_kept
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.runtime import Runtime
from wavesmith.models.store import SavedModel
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.calling.operation import BasecallCounts, Basecalling, BasecallRequest
from wavesmith.tasks.basecaller.calling.result import Call
from wavesmith.tasks.basecaller.chunks.folder import is_training_folder, open_chunks
from wavesmith.tasks.basecaller.evaluation import chunk_metrics, read_metrics
from wavesmith.tasks.basecaller.labelling.labeller import Labeller
from wavesmith.tasks.basecaller.labelling.placing import label_with_model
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
        return next(caller.call([Read("", current, 0, 1, caller.signal.sample_rate or USUAL_SAMPLE_RATE, "", {})])).call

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
        by_barcode: bool = False,
        format: str | None = None,
        restart: bool = False,
    ) -> BasecallCounts:
        """Write FASTQ, gzipped FASTQ, SAM or BAM, by the ending of `out`, and a summary beside it. Returns counts.

        `read_ids` is a file that lists the only reads to call. With `rna` unset, RNA is recognised and reversed.
        `by_barcode` writes a file for each of MinKNOW's barcode folders. An `out` of "-" is standard output, in
        `format`. The same call resumes an interrupted one, unless `restart` is set.
        """
        caller = Caller(self._saved, self._runtime, decoder=decoder, trim=trim, rna=rna)
        request = BasecallRequest(
            reads=reads,
            out=out,
            reference=Path(reference) if reference else None,
            read_ids=Path(read_ids) if read_ids else None,
            min_quality=min_quality,
            by_barcode=by_barcode,
            format=format,
            restart=restart,
        )
        with freed_memory_kept():
            return Basecalling(self._saved, caller, request).run()

    def evaluate(
        self, data: str | Path, *, reference: str | Path | None = None, decoder: str | None = None
    ) -> dict[str, Any]:
        """Identity of reads to a reference, where an unaligned read counts as 0; or accuracy on a training folder."""
        caller = Caller(self._saved, self._runtime, decoder=decoder)
        if reference:
            calls = (called.call for called in counted(caller.call(caller.open([data])), "Reads"))
            with freed_memory_kept():
                metrics = read_metrics(self._saved, calls, Reference(Path(reference)))
            metrics["damaged"] = caller.counts["damaged"]
        elif is_training_folder(Path(data)):
            chunks = open_chunks(Path(data))
            metrics = chunk_metrics(self._saved, self._runtime, caller.decoder, chunks)
            fitting, statistics = recognise_scaling(chunks.sample(200).load()[0], caller.signal)
            if caller.signal.scaling not in fitting:
                caller.warn_once(
                    f"The chunks have {statistics}, which is not the model's {caller.signal.scaling} scaling."
                )
        else:
            raise WavesmithError(f"{data}: is not a training folder. For reads, name their genome with --reference.")
        for warning in metrics["warnings"]:
            caller.warn_once(warning)
        return {"task": "basecaller", **metrics, "warnings": caller.warnings}

    def label(
        self, *reads: str | Path, reference: str | Path, out: str | Path, chunk: int = 3600, min_identity: float = 0.75
    ) -> dict[str, Any]:
        """Make the training folder `out`, of chunks of `chunk` samples. Returns how many each filter dropped."""
        caller = Caller(self._saved, self._runtime)
        labeller = Labeller(caller.signal, chunk, min_identity, aligned_only=True)
        with freed_memory_kept():
            return label_with_model(caller, reads, Path(reference), labeller, out)


def open_basecaller(saved: SavedModel, runtime: Runtime) -> BasecallerModel:
    if saved.graph:  # An exported model never imports torch.
        return BasecallerModel(saved, runtime)
    from wavesmith.tasks.basecaller.calling.runtimes import fastest

    return BasecallerModel(saved, fastest(saved, runtime))
