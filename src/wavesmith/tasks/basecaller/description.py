"""What files of reads, and training folders, hold."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.console import tracked
from wavesmith.errors import WavesmithError
from wavesmith.notices import Notice
from wavesmith.settings import check
from wavesmith.tasks.basecaller.chunks.folder import SIGNAL_SETTINGS, Chunks, is_training_folder, open_chunks
from wavesmith.tasks.basecaller.reads.chemistry import Chemistry
from wavesmith.tasks.basecaller.reads.files import barcode_of, find_read_files, stream_reads
from wavesmith.tasks.basecaller.reads.log import Repeats
from wavesmith.tasks.basecaller.reads.scaling import SignalSettings, recognise_scaling

_CHUNKS_MEASURED = 200


def describe_reads(source: Path) -> dict[str, Any]:
    """Every read is opened, which is what finds a damaged one."""
    problems: list[dict[str, str]] = []
    chemistries = Counter[Chemistry]()
    runs = Counter[str]()
    barcodes = Counter[str | None]()
    repeats = Repeats()
    lengths = array("q")

    def report(name: str, cause: str) -> None:
        problems.append({"id": name, "kind": "broken", "cause": cause})

    files = find_read_files([source], report)
    seconds = 0.0
    reads = ((file, read) for file in files for read in stream_reads([file], report))
    for path, read in tracked(reads, "Reads"):
        chemistries[read.chemistry] += 1
        runs[read.run_id] += 1
        barcodes[barcode_of(path)] += 1
        repeats.is_copy(read.id, read.checksum)
        lengths.append(len(read.raw))
        seconds += len(read.raw) / read.sample_rate
    if not lengths:
        cause = f" {problems[0]['id']}: {problems[0]['cause']}" if problems else ""
        raise WavesmithError(f"{source}: no read can be used.{cause}")
    warnings = repeats.warnings
    if any(one.differences(other) for one in chemistries for other in chemistries):
        warnings.append(Notice("chemistry", "The reads differ in chemistry or sample rate, so no model suits all."))
    return {
        "kind": "reads",
        "files": len(files),
        "reads": len(lengths),
        "samples": sum(lengths),
        "hours": seconds / 3600,
        "samples_a_read": _spread(lengths),
        "chemistries": [_chemistry(chemistry) | {"reads": count} for chemistry, count in chemistries.most_common()],
        "runs": dict(runs.most_common()),
        "barcodes": dict(sorted((barcode, count) for barcode, count in barcodes.items() if barcode)),
        "problems": problems,
        "warnings": warnings,
    }


def describe_training_folder(folder: Path) -> dict[str, Any]:
    chunks = open_chunks(folder)
    validation = open_chunks(folder / "validation") if is_training_folder(folder / "validation") else None
    signal = check(SignalSettings, chunks.stated_signal, folder / SIGNAL_SETTINGS)
    fitting, statistics = recognise_scaling(chunks.sample(_CHUNKS_MEASURED).load()[0], signal)
    warnings = []
    if signal.scaling == "auto" and fitting:
        signal = signal.model_copy(update={"scaling": fitting[0]})
    elif signal.scaling == "auto":
        warnings.append(f"The chunks have {statistics}: neither medmad nor quantile. Training needs signal.scaling.")
    if validation and (shared := chunks.reads & validation.reads):
        warnings.append(f"Reads in both training and validation: {len(shared):,}. Training leaves them out.")
    return {
        "kind": "training folder",
        "training": _sizes(chunks),
        "validation": _sizes(validation) if validation else None,
        "samples_a_chunk": chunks.samples,
        "bases_a_chunk": _spread(chunks.lengths),
        "samples_a_base": chunks.samples * len(chunks) / max(1, int(chunks.lengths.sum())),
        **describe_signal(signal),
        "warnings": warnings,
    }


def describe_signal(signal: SignalSettings) -> dict[str, Any]:
    constants = {"pa": {"mean", "deviation"}, "quantile": {"quantiles", "multipliers"}}.get(signal.scaling, set())
    method = None if signal.scaling == "auto" else signal.scaling
    return {
        "chemistry": _chemistry(signal.trained_on),
        "scaling": {"method": method, **signal.model_dump(mode="json", include=constants)},
    }


def _chemistry(chemistry: Chemistry) -> dict[str, Any]:
    return asdict(chemistry) | {"description": str(chemistry)}


def _sizes(chunks: Chunks) -> dict[str, int | None]:
    return {"chunks": len(chunks), "bases": int(chunks.lengths.sum()), "reads": len(chunks.reads) or None}


def _spread(counts: Sequence[int] | np.ndarray) -> dict[str, int]:
    return {"min": int(np.min(counts)), "median": int(np.median(counts)), "max": int(np.max(counts))}
