"""`label`: from calls that are given, or from those that a model makes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wavesmith.errors import WavesmithError
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.labelling.labeller import Labeller
from wavesmith.tasks.basecaller.labelling.placing import label_from_moves, label_with_model, scaling_for
from wavesmith.tasks.basecaller.model import BasecallerModel

_OTHER_SEQUENCE_FILES = {".sam", ".cram", ".fastq", ".fq", ".pod5"}


def label(
    source: Path,
    reads: Sequence[str | Path],
    open_model: Callable[[], BasecallerModel],
    *,
    out: str | Path,
    reference: Path | None,
    chunk: int,
    min_identity: float,
    aligned_only: bool | None,
    scale_for: str | Path | None,
    device: str,
) -> dict[str, Any]:
    if source.suffix.lower() in (".bam", ".sam") and not source.is_dir():
        if device != "auto":
            raise WavesmithError("--device: no model runs when the calls are given.")
        labeller = Labeller(scaling_for(scale_for), chunk, min_identity, aligned_only)
        return label_from_moves(source, reads, reference, labeller, out)
    if _OTHER_SEQUENCE_FILES & {suffix.lower() for suffix in source.suffixes} and source.is_file():
        raise WavesmithError(
            f"{source}: is not a model, or calls in a .bam or .sam file. One of those must come first."
        )
    if scale_for:
        raise WavesmithError("--scale-for is for CALLS.bam. The chunks that a model labels are scaled for that model.")
    if not reference or aligned_only is False:
        raise WavesmithError("A model's calls only place the bases of --reference on the signal, and are never labels.")
    model = open_model()
    caller = Caller(model._saved, model._runtime)
    return label_with_model(caller, reads, reference, Labeller(caller.signal, chunk, min_identity, True), out)
