"""The sequencing summary: a row for each read, under Dorado's names."""

import re
from collections.abc import Sequence
from typing import Any

from wavesmith.files import spreadsheet_cell
from wavesmith.tasks.basecaller.calling.records import Record
from wavesmith.tasks.basecaller.reads.files import UNCLASSIFIED
from wavesmith.tasks.basecaller.sequences.reference import alignment_counts, identity

_READ = (
    "filename read_id run_id channel mux start_time duration template_start template_duration "
    "sequence_length_template mean_qscore_template mean_qscore_whole_read input_filename batch_id parent_read_id "
    "minknow_events passes_filtering num_events_template pore_type experiment_id sample_id end_reason protocol_run_id"
)
_ALIGNMENT = (
    "alignment_genome alignment_direction alignment_genome_start alignment_genome_end alignment_strand_start "
    "alignment_strand_end alignment_num_correct alignment_num_substitutions alignment_num_insertions "
    "alignment_num_deletions alignment_num_aligned alignment_accuracy alignment_coverage alignment_mapping_quality "
    "alignment_num_alignments alignment_num_secondary_alignments alignment_num_supplementary_alignments"
)
_BARCODE = "alias barcode_arrangement barcode_kit"


def summary_columns(is_aligned: bool, has_barcodes: bool) -> list[str]:
    return " ".join([_READ, _ALIGNMENT * is_aligned, _BARCODE * has_barcodes]).split()


def summary_cells(record: Record, is_aligned: bool) -> dict[str, str]:
    cells = _read_cells(record)
    if is_aligned:
        values = _alignment_values(record.hits, len(record.called.call.sequence))
        cells.update(zip(_ALIGNMENT.split(), values, strict=True))
    return {name: re.sub(r'[\s"\ud800-\udfff]', "_", str(spreadsheet_cell(cell))) for name, cell in cells.items()}


def _read_cells(record: Record) -> dict[str, object]:
    called = record.called
    read = called.read
    return {
        "filename": read.file,  # `f5c index` finds a read's file by this name alone.
        "input_filename": read.file,
        "batch_id": 0,
        "read_id": read.id,
        "parent_read_id": read.id,
        "run_id": read.run_id,
        "channel": read.channel,
        "mux": read.mux,
        "minknow_events": read.minknow_events,
        "start_time": read.start_sample / read.sample_rate,
        "duration": len(read.raw) / read.sample_rate,
        "passes_filtering": "TRUE",
        "template_start": (read.start_sample + called.scaling.start) / read.sample_rate,
        "template_duration": (len(read.raw) - called.scaling.start) / read.sample_rate,
        "num_events_template": len(called.moves),
        "sequence_length_template": len(called.call.sequence),
        "mean_qscore_template": called.qscore,
        "mean_qscore_whole_read": called.call.mean_quality,
        "pore_type": read.pore_type,
        "experiment_id": read.run.get("protocol_group_id") or "unknown",
        "sample_id": read.run.get("sample_id") or "unknown",
        "end_reason": read.end_reason,
        "protocol_run_id": read.run.get("protocol_run_id") or "unknown",
        "barcode_kit": read.chemistry.kit or "unknown",
        "alias": record.barcode or UNCLASSIFIED,
        "barcode_arrangement": record.barcode or UNCLASSIFIED,
    }


def _alignment_values(hits: Sequence[Any], bases: int) -> list[object]:
    if not hits:
        return ["*", "*", *[-1] * 4, *[0] * 11]
    hit = hits[0]
    counts = alignment_counts(hit)
    paired = counts["matches"] + counts["substitutions"]
    secondary = sum(not other.is_primary for other in hits)
    return [
        *(hit.ctg, "+" if hit.strand > 0 else "-", hit.r_st, hit.r_en, hit.q_st, hit.q_en, *counts.values()),
        *(paired, identity(hit), paired / bases, hit.mapq, len(hits), secondary, len(hits) - secondary - 1),
    ]
