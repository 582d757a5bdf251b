"""Bringing the journal of a `basecall` that format 2 left unfinished into the store."""

import json
import os
import re
import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from wavesmith.console import note, warn
from wavesmith.digests import digest
from wavesmith.inference.store import Store
from wavesmith.models.store import SavedModel
from wavesmith.tasks.basecaller.calling.blocks import Block
from wavesmith.tasks.basecaller.calling.work import CallingWork, Text
from wavesmith.tasks.basecaller.reads.files import UNCLASSIFIED
from wavesmith.tasks.basecaller.reads.read import Read

_COLUMNS = (
    "filename read_id run_id channel mux start_time duration template_start template_duration sequence_length_template "
    "mean_qscore_template alignment_genome alignment_genome_start alignment_genome_end alignment_strand_start "
    "alignment_strand_end alignment_direction alignment_num_correct alignment_num_substitutions "
    "alignment_num_insertions alignment_num_deletions alignment_mapq alignment_identity mean_qscore_whole_read "
    "input_filename batch_id parent_read_id minknow_events passes_filtering num_events_template pore_type "
    "experiment_id sample_id end_reason protocol_run_id alignment_num_aligned alignment_accuracy alignment_coverage "
    "alignment_mapping_quality alignment_num_alignments alignment_num_secondary_alignments "
    "alignment_num_supplementary_alignments alias barcode_arrangement barcode_kit"
)
_NO_BARCODE = {"alias": UNCLASSIFIED, "barcode_arrangement": UNCLASSIFIED, "barcode_kit": "unknown"}


def journal_folder(out: Path) -> Path:
    return out.with_name(f".{out.name}.unfinished")


def stamp(path: Path) -> str:
    """What a journal calls this file."""
    status = path.stat()
    return digest(os.fsencode(f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"))


def adopt_journal(out: Path, saved: SavedModel, work: CallingWork, store: Store) -> list[str]:
    """Returns the ids of the blocks that it filled. A journal is deleted only if all its calls are of use."""
    folder = journal_folder(out)
    if not (folder / "journal").is_file():
        return []
    with (folder / "journal").open("rb") as file:
        items = _items(file, 0)
        _, settings = next(items, (0, {}))
        offsets = defaultdict[str, dict[str, int]](dict)
        for offset, (source, read_id, *_) in items:
            offsets[source].setdefault(read_id, offset)
        is_same_command = _is_of(settings, saved, work)
        filled = _fill(store, work, file, offsets) if is_same_command else []
    listed = {stamp(Path(path)) for path in {Block(*item.content).path for item in store.items()}}
    if offsets and not (is_same_command and offsets.keys() <= listed):
        warn(f"{folder}: holds calls of another model, option or file. Delete it, unless you will repeat its command.")
    else:
        shutil.rmtree(folder)
    return filled


def _is_of(settings: dict[str, Any], saved: SavedModel, work: CallingWork) -> bool:
    expected = {
        "--reference": work.genome and stamp(work.genome.path),
        "--read-ids": None if work.ids is None else digest(ascii(sorted(work.ids)).encode()),
        "--min-quality": repr(work.min_quality),
        "--decoder": work.caller.decoder.method,
        "--no-trim": not work.caller.trim,
        "--rna": work.caller.rna,
    }
    return settings.items() >= expected.items() and settings["the model"].startswith(saved.fingerprint)


def _fill(store: Store, work: CallingWork, file: BinaryIO, offsets: dict[str, dict[str, int]]) -> list[str]:
    """The journal holds the first reads of each file. The rest of the block in which it ends are called here."""
    columns = [name for name in _COLUMNS.split() if work.genome or not name.startswith("alignment_")]
    left: dict[str, int] = {}

    def earlier(read: Read) -> Text | None:
        if read.id not in left:
            return None
        _, (_, _, outcome, bases, _, read_group, records, row) = next(_items(file, left.pop(read.id)))
        summary = _NO_BARCODE | dict(zip(columns, row.split("\n")[0].split("\t"), strict=False))
        return Text(outcome, bases, read_group, re.sub(r"\tf5:Z:\S*(?=\tfn:Z:)", "", records), summary)

    filled = []
    store.find_pending()
    for _, item in store.pending():
        left = offsets.get(stamp(Path(Block(*item.content).path)), {})
        if count := len(left):
            store.save(zip([item], list(work.outcomes([item], earlier)), strict=True))
            filled.append(item.id)
            if len(left) == count:
                left.clear()
    if filled:
        note("The calls of the interrupted command are kept.")
    return filled


def _items(file: BinaryIO, offset: int) -> Iterator[tuple[int, Any]]:
    """The settings, then the reads, each with its offset. Each is compressed alone, and the last may be torn."""
    file.seek(offset)
    while length := int.from_bytes(file.read(4)):
        try:
            content = zlib.decompress(file.read(length))
        except zlib.error:
            return
        yield offset, json.loads(content)
        offset += 4 + length
