"""Making a training folder: calls, ours or another basecaller's, place the bases on the signal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.console import counted, warn
from wavesmith.errors import WavesmithError, some_of
from wavesmith.output_folders import writing_folder
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.calling.result import CalledRead
from wavesmith.tasks.basecaller.labelling.labeller import Labeller, PlacedRead, align_call
from wavesmith.tasks.basecaller.labelling.move_tables import MovedCall, MoveTables
from wavesmith.tasks.basecaller.reads.files import find_read_files, stream_reads
from wavesmith.tasks.basecaller.reads.scaling import find_scaling
from wavesmith.tasks.basecaller.sequences.reference import Reference

_SKIPPED = {
    "no_moves": "have no move table",
    "moves_that_disagree": "have moves that disagree with their sequence or their signal",
    "no_signal": "have no signal among the reads",
}


def label_with_model(
    caller: Caller, sources: Sequence[str | Path], reference: Path, labeller: Labeller, out: str | Path
) -> dict[str, Any]:
    genome = Reference(reference)

    def placed(called: CalledRead) -> PlacedRead:
        sequence = called.call.sequence
        times = called.scaling.start + np.flatnonzero(called.moves) * called.stride
        call = MovedCall(sequence, None, align_call(sequence, genome), times, len(called.read.raw))
        return PlacedRead(called.read, called.scaling, call, called.is_reversed)

    with writing_folder(out, "label") as folder:
        calls = counted(caller.call(caller.open(sources)), "Reads")
        counts = labeller.write(map(placed, calls), folder)
    return {"reads": caller.counts["reads"], **counts, "warnings": caller.warnings}


def label_from_moves(
    calls: Path, sources: Sequence[str | Path], reference: Path | None, labeller: Labeller, out: str | Path
) -> dict[str, Any]:
    """A `reference` takes the place of the records' own alignments."""
    genome = Reference(reference) if reference else None
    kinds = Counter[str]()
    problems: list[str] = []

    def report(name: str, cause: str) -> None:
        problems.append(f"{name}: {cause}")

    files = find_read_files(sources, report)

    def placed_reads(tables: MoveTables) -> Iterator[PlacedRead]:
        reads = stream_reads(files, report, set(tables.offsets))
        any_placed = False
        for read in counted(reads, "Reads"):
            chemistry = read.chemistry
            kinds[str(chemistry)] += 1
            scaling = find_scaling(read.current, labeller.signal, chemistry=chemistry.name)  # as calling will
            for call in tables.calls_of(read.id, len(read.raw)):
                aligned = replace(call, alignment=align_call(call.sequence, genome)) if genome else call
                start = max(scaling.start, int(call.times[0]))
                any_placed = True
                yield PlacedRead(read, scaling._replace(start=start), aligned, chemistry.molecule == "rna")
        if not kinds:
            raise WavesmithError(
                f"{calls}: none of its reads, such as {next(iter(tables.offsets))}, is in "
                f"{some_of(list(map(str, sources)))}. {' '.join(problems[:1])}".strip()
            )
        if not any_placed:
            raise WavesmithError(
                f"{calls}: its records {_SKIPPED['moves_that_disagree']}. Were they trimmed after they were called?"
            )

    with MoveTables(calls, use_alignments=not genome) as tables, writing_folder(out, "label") as folder:
        counts = labeller.write(placed_reads(tables), folder)
    skipped = tables.skipped + Counter(no_signal=sum(map(len, tables.offsets.values())))
    warnings = [f"Records that {_SKIPPED[cause]} are left out: {count:,}." for cause, count in skipped.items()]
    if reference and not counts["labelled_from"]["reference"]:
        warnings.append(f"{reference}: gave no chunk its label, so all are the calls. Is it these reads' reference?")
    if problems:
        warnings.append(f"{len(problems):,} reads or files are damaged, such as {problems[0]}")
    if len(kinds) > 1:
        warnings.append(f"The reads are of several kinds, and a model suits one: {', '.join(kinds)}.")
    warn(*warnings)
    return {"reads": kinds.total(), **counts, "warnings": warnings}
