"""Writing calls as FASTQ, SAM or BAM, with a summary."""

import gzip
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from wavesmith.errors import WavesmithError, require_extra
from wavesmith.files import atomic_write, spreadsheet_cell
from wavesmith.nanopore.calls import CalledRead, Reference, alignment_counts, identity, reverse_complement
from wavesmith.outputs import OutputKind, claim_file, first_bytes

_FASTQ = (".fastq", ".fq")
_SAM = (".bam", ".sam")
_SUMMARY = (
    "filename read_id run_id channel mux start_time duration template_start template_duration "
    "sequence_length_template mean_qscore_template"
)
_ALIGNMENT_SUMMARY = (
    "genome genome_start genome_end strand_start strand_end direction num_correct num_substitutions num_insertions "
    "num_deletions mapq identity"
)


class CallFiles(NamedTuple):
    calls: Path
    summary: Path
    suffix: str


def claim_call_files(out: Path, inputs: Sequence[str | Path | None]) -> CallFiles:
    suffix = out.suffix.lower()
    if suffix not in _FASTQ + _SAM:
        raise WavesmithError(f"--out {out}: the name must end in {', '.join(_FASTQ + _SAM)}.")
    if suffix == ".bam":
        require_extra("nanopore", "pysam")
    calls = claim_file(out, OutputKind("an output of basecall", _holds_our_calls), inputs)
    summary = out.with_name(f"{out.stem}_summary.tsv")
    return CallFiles(calls, claim_file(summary, OutputKind("a summary of basecall", _is_our_summary), inputs), suffix)


def _holds_our_calls(path: Path) -> bool:
    """A file that another program has sorted or filtered since names that program too, and is no longer ours."""
    if path.suffix.lower() in _FASTQ:
        return bool(re.match(rb"@\S+ RG:Z:\S+_wavesmith-", first_bytes(path)))
    with (gzip.open if path.suffix.lower() == ".bam" else open)(path, "rb") as file:
        header = takewhile(lambda line: line.startswith((b"@", b"BAM\x01")), file)
        programs = [line for line in header if line.startswith(b"@PG")]
    return len(programs) == 1 and b"PN:wavesmith" in programs[0]


def _is_our_summary(path: Path) -> bool:
    columns = first_bytes(path).partition(b"\n")[0].decode().split("\t")
    return [name for name in columns if not name.startswith("alignment_")] == _SUMMARY.split()


def write_calls(
    calls: Iterable[CalledRead], files: CallFiles, reference: Reference | None, model: str, method: str
) -> None:
    """`model` names the model in read groups, and `method` is its scaling."""
    groups: set[str] = set()
    is_fastq = files.suffix in _FASTQ
    # A header must list the read groups, which are known only at the end, so SAM records wait in a scratch file.
    with (
        atomic_write(files.calls) as file,
        atomic_write(files.summary) as summary,
        tempfile.TemporaryFile(dir=files.calls.parent) as records,
    ):
        columns = _SUMMARY.split() + [f"alignment_{name}" for name in _ALIGNMENT_SUMMARY.split() if reference]
        summary.write(_line(columns))
        for called in calls:
            call = called.call
            name = _word(called.call.read_id)[:254]
            group = _word(f"{called.read.run_id}_{model}")
            groups.add(group)
            hit = reference.best_hit(call.sequence) if reference else None
            tags = _tags(called, group, method)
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
            _write_sam(file, _header(groups, reference), records, binary=files.suffix == ".bam")


def _word(text: str) -> str:
    """Names come from users' files, and must not break a line or a field."""
    return re.sub(r"[^!-?A-~]", "_", text)


def _line(fields: Iterable[object]) -> bytes:
    return ("\t".join(map(str, fields)) + "\n").encode()


def _tags(called: CalledRead, group: str, method: str) -> list[str]:
    read = called.read
    scaling = called.scaling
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
        "f5:Z": _word(read.file),  # Bonito's name for it
        "fn:Z": _word(read.file),  # Dorado's
        "sm:f": f"{scaling.shift:.4f}",
        "sd:f": f"{scaling.scale:.4f}",
        "sv:Z": method,
    }
    return [f"{tag}:{value}" for tag, value in tags.items() if value is not None]


def _placement(called: CalledRead, hit: Any) -> list[object]:
    sequence = called.call.sequence
    qualities = called.call.qualities
    if hit is None:
        return [4, "*", 0, 0, "*", "*", 0, 0, sequence, qualities]
    clips = [f"{count}S" if count else "" for count in (hit.q_st, len(sequence) - hit.q_en)]
    if hit.strand < 0:
        sequence = reverse_complement(sequence)
        qualities = qualities[::-1]
        clips = clips[::-1]
    place = [16 * (hit.strand < 0), hit.ctg, hit.r_st + 1, hit.mapq, hit.cigar_str.join(clips), "*", 0, 0]
    return [*place, sequence, qualities, f"NM:i:{hit.NM}", f"MD:Z:{hit.MD}"]


def _summary(called: CalledRead) -> list[object]:
    read = called.read
    trimmed = called.scaling.start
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
