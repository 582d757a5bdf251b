"""Writing calls as FASTQ, SAM or BAM, with a summary."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import mappy

from wavesmith.errors import WavesmithError
from wavesmith.files import atomic_write, spreadsheet_cell
from wavesmith.nanopore.calls import CalledRead, Reference, alignment_counts, identity

_FASTQ, _SAM = (".fastq", ".fq"), (".bam", ".sam")
_SUMMARY = (
    "filename read_id run_id channel mux start_time duration template_start template_duration "
    "sequence_length_template mean_qscore_template"
)
_ALIGNMENT_SUMMARY = (
    "genome genome_start genome_end strand_start strand_end direction num_correct num_substitutions num_insertions "
    "num_deletions mapq identity"
)


def check_format(out: Path) -> None:
    if out.suffix.lower() not in _FASTQ + _SAM:
        raise WavesmithError(f"--out {out}: the name must end in {', '.join(_FASTQ + _SAM)}.")


def summary_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}_summary.tsv")


def write_calls(calls: Iterable[CalledRead], out: Path, reference: Reference | None, model: str, method: str) -> None:
    """`model` names the model in read groups, and `method` is its scaling."""
    groups: set[str] = set()
    is_fastq = out.suffix.lower() in _FASTQ
    # A header must list the read groups, which are known only at the end, so SAM records wait in a scratch file.
    with (
        atomic_write(out) as file,
        atomic_write(summary_path(out)) as summary,
        tempfile.TemporaryFile(dir=out.parent) as records,
    ):
        columns = _SUMMARY.split() + [f"alignment_{name}" for name in _ALIGNMENT_SUMMARY.split() if reference]
        summary.write(_line(columns))
        for called in calls:
            call, name = called.call, _word(called.call.read_id)[:254]
            groups.add(group := _word(f"{called.read.run_id}_{model}"))
            hit, tags = reference.best_hit(call.sequence) if reference else None, _tags(called, group, method)
            if is_fastq:
                file.write(
                    _line([f"@{name} {tags[0]}", *tags[1:]]) + f"{call.sequence}\n+\n{call.qualities}\n".encode()
                )
            else:
                moves = f"mv:B:c,{called.stride}," + ",".join((called.moves.astype("u1") + ord("0")).tobytes().decode())
                records.write(_line([name, *_placement(called, hit), *tags, moves]))
            row = _summary(called) + (_alignment_summary(hit) if reference else [])
            summary.write(_line(map(spreadsheet_cell, row)))
        if not is_fastq:
            records.seek(0)
            _write_sam(file, _header(groups, reference), records, binary=out.suffix.lower() == ".bam")


def _word(text: str) -> str:
    """Names come from users' files, and must not break a line or a field."""
    return re.sub(r"[^!-?A-~]", "_", text)


def _line(fields: Iterable[object]) -> bytes:
    return ("\t".join(map(str, fields)) + "\n").encode()


def _tags(called: CalledRead, group: str, method: str) -> list[str]:
    read, scaling = called.read, called.scaling
    tags = {
        "RG:Z": group,
        "qs:f": f"{called.call.mean_quality:.2f}",
        "ns:i": len(read.raw),
        "ts:i": scaling.start,
        "mx:i": read.mux,
        "ch:i": read.channel,
        "st:Z": read.start_time,
        "du:f": f"{len(read.raw) / read.sample_rate:.5f}",
        "rn:i": read.number,
        "f5:Z": _word(read.file),
        "sm:f": f"{scaling.shift:.4f}",
        "sd:f": f"{scaling.scale:.4f}",
        "sv:Z": method,
    }
    return [f"{tag}:{value}" for tag, value in tags.items() if value is not None]


def _placement(called: CalledRead, hit: Any) -> list[object]:
    sequence, qualities = called.call.sequence, called.call.qualities
    if hit is None:
        return [4, "*", 0, 0, "*", "*", 0, 0, sequence, qualities]
    clips = [f"{count}S" if count else "" for count in (hit.q_st, len(sequence) - hit.q_en)]
    if hit.strand < 0:
        sequence, qualities, clips = mappy.revcomp(sequence), qualities[::-1], clips[::-1]
    place = [16 * (hit.strand < 0), hit.ctg, hit.r_st + 1, hit.mapq, hit.cigar_str.join(clips), "*", 0, 0]
    return [*place, sequence, qualities, f"NM:i:{hit.NM}", f"MD:Z:{hit.MD}"]


def _summary(called: CalledRead) -> list[object]:
    read, trimmed = called.read, called.scaling.start
    spans = (read.start_sample, len(read.raw), read.start_sample + trimmed, len(read.raw) - trimmed)
    names = [re.sub(r'[\s"]', "_", text) for text in (read.file, read.id, read.run_id)]
    sizes = [len(called.call.sequence), called.call.mean_quality]
    return [*names, read.channel, read.mux, *(samples / read.sample_rate for samples in spans), *sizes]


def _alignment_summary(hit: Any) -> list[object]:
    if hit is None:
        return ["*", -1, -1, -1, -1, "*", 0, 0, 0, 0, 0, 0.0]
    place = [hit.ctg, hit.r_st, hit.r_en, hit.q_st, hit.q_en, "+" if hit.strand > 0 else "-"]
    return [*place, *alignment_counts(hit).values(), hit.mapq, identity(hit)]


def _header(groups: set[str], reference: Reference | None) -> str:
    lines = ["@HD\tVN:1.6\tSO:unknown"]
    lines += [f"@SQ\tSN:{name}\tLN:{length}" for name, length in (reference.lengths if reference else {}).items()]
    lines += [f"@RG\tID:{group}\tPL:ONT" for group in sorted(groups)]
    return "\n".join([*lines, f"@PG\tID:wavesmith\tPN:wavesmith\tVN:{version('wavesmith')}\n"])


def _write_sam(file: BinaryIO, header: str, records: BinaryIO, binary: bool) -> None:
    if not binary:
        file.write(header.encode())
        shutil.copyfileobj(records, file)
        return
    import pysam

    with pysam.AlignmentFile(file, "wb", header=pysam.AlignmentHeader.from_text(header)) as bam:
        for line in records:
            bam.write(pysam.AlignedSegment.fromstring(line.decode().rstrip("\n"), bam.header))
