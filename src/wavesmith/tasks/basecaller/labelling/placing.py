"""Making a training folder: calls, ours or another basecaller's, place the bases on the signal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.console import tracked
from wavesmith.errors import WavesmithError, some_of
from wavesmith.host import freed_memory_kept
from wavesmith.models.store import read_model
from wavesmith.notices import Notice
from wavesmith.output_folders import writing_folder
from wavesmith.settings import check
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.calling.result import CalledRead
from wavesmith.tasks.basecaller.labelling.labeller import Labeller, PlacedRead, align_call
from wavesmith.tasks.basecaller.labelling.move_tables import MovedCall, MoveTables
from wavesmith.tasks.basecaller.reads.files import find_read_files, stream_reads
from wavesmith.tasks.basecaller.reads.log import ReadLog
from wavesmith.tasks.basecaller.reads.scaling import OF_THE_READS, SignalSettings, find_scaling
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
    log = ReadLog()

    def placed(called: CalledRead) -> PlacedRead:
        sequence = called.call.sequence
        times = called.scaling.start + np.flatnonzero(called.moves) * called.stride
        call = MovedCall(sequence, None, align_call(sequence, genome), times, len(called.read.raw))
        return PlacedRead(called.read, called.scaling, call, called.is_reversed)

    with writing_folder(out, "label") as folder, freed_memory_kept():
        calls = tracked(caller.call(caller.open(sources, log)), "Reads")
        counts = labeller.write(map(placed, calls), folder)
    return {"reads": log.counts["reads"], **counts, "warnings": log.warnings}


def label_from_moves(
    calls: Path, sources: Sequence[str | Path], reference: Path | None, labeller: Labeller, out: str | Path
) -> dict[str, Any]:
    """A `reference` takes the place of the records' own alignments."""
    genome = Reference(reference) if reference else None
    kinds = Counter[str]()
    log = ReadLog()
    files = find_read_files(sources, log.damage)

    def placed_reads(tables: MoveTables) -> Iterator[PlacedRead]:
        any_placed = False
        for read in tracked(stream_reads(files, log.damage, set(tables.offsets)), "Reads"):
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
                f"{some_of(list(map(str, sources)))}. {' '.join(log.warnings[:1])}".strip()
            )
        if not any_placed:
            raise WavesmithError(
                f"{calls}: its records {_SKIPPED['moves_that_disagree']}. Were they trimmed after they were called?"
            )

    with MoveTables(calls, use_alignments=not genome) as tables, writing_folder(out, "label") as folder:
        if labeller.aligned_only is None:  # Where there is a reference, a call that misses it is a poor one.
            labeller = replace(labeller, aligned_only=bool(genome) or tables.has_alignments)
        counts = labeller.write(placed_reads(tables), folder)
    skipped = tables.skipped + Counter(no_signal=sum(map(len, tables.offsets.values())))
    for cause, count in skipped.items():
        log.warn(Notice("skipped", f"Records that {_SKIPPED[cause]} are left out: {count:,}."))
    if counts["labelled_from"]["calls"]:
        text = "Labels that are calls teach a model their errors. For true bases, name the genome with --reference."
        log.warn(Notice("labels_are_calls", text))
    if len(kinds) > 1:
        log.warn(Notice("chemistry", f"The reads are of several kinds, and a model suits one: {', '.join(kinds)}."))
    return {"reads": kinds.total(), **counts, "warnings": log.warnings}


def scaling_for(model: str | Path | None) -> SignalSettings:
    """That of a model which is to be fine-tuned, or else the usual one."""
    if model is None:
        return SignalSettings(scaling="medmad")
    saved = read_model(Path(model))
    if saved.card.task != "basecaller":
        raise WavesmithError(f"{model}: is a {saved.card.task} model, and --scale-for needs a basecaller.")
    signal = check(SignalSettings, saved.card.settings.get("signal", {}), saved.folder)
    return signal.model_copy(update=dict.fromkeys(OF_THE_READS))  # The reads tell their own.
