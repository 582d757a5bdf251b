"""The files of calls, FASTQ, SAM or BAM, and their summary: claiming them, and writing them from a journal."""

import gzip
import re
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wavesmith.errors import WavesmithError
from wavesmith.files import atomic_write
from wavesmith.outputs import OutputKind, claim_file, first_bytes
from wavesmith.tasks.basecaller.calling.journal import Journal
from wavesmith.tasks.basecaller.calling.records import tabbed
from wavesmith.tasks.basecaller.calling.summary import is_summary_header
from wavesmith.tasks.basecaller.reads.files import UNCLASSIFIED

_FORMATS = {
    ".fastq": "fastq",
    ".fq": "fastq",
    ".fastq.gz": "fastq.gz",
    ".fq.gz": "fastq.gz",
    ".bam": "bam",
    ".sam": "sam",
}
_GZIP_LEVEL = 4
_FIRST_LINE_BYTES = 4096

Header = Callable[[Iterable[str]], str]
"""Makes a SAM header of the read groups' lines."""


class CallFiles(NamedTuple):
    calls: dict[str | None, Path]
    """By barcode, or one file under None."""
    summary: Path


def format_of(out: Path) -> str:
    return _FORMATS[_ending(out)]


def claim_call_files(out: Path, inputs: Sequence[str | Path | None], barcodes: Iterable[str] = ()) -> CallFiles:
    """With barcodes, each gets a file of that name in a folder of its own."""
    kind = OutputKind("an output of basecall", lambda path: _holds_our_calls(path, format_of(out)))
    paths: dict[str | None, Path] = {barcode: out.parent / barcode / out.name for barcode in barcodes}
    calls = {barcode: claim_file(path, kind, inputs) for barcode, path in (paths or {None: out}).items()}
    summary = out.with_name(f"{out.name[: -len(_ending(out))]}_summary.tsv")
    return CallFiles(calls, claim_file(summary, OutputKind("a summary of basecall", _is_our_summary), inputs))


def publish(journal: Journal, files: CallFiles, format: str, header: Header, columns: Sequence[str]) -> None:
    """One file is open at a time, however many barcodes there are."""
    offsets = defaultdict[str | None, "array[int]"](lambda: array("q"))
    read_groups = defaultdict[str | None, set[str]](set)
    with atomic_write(files.summary) as summary:
        summary.write(tabbed(columns).encode())
        for offset, entry in journal.entries():
            if entry.records:
                barcode = None if None in files.calls else entry.barcode or UNCLASSIFIED
                offsets[barcode].append(offset)
                read_groups[barcode].add(entry.read_group)
                summary.write(entry.summary.encode())
        for barcode, path in files.calls.items():
            records = (journal.entry_at(offset).records for offset in offsets[barcode])
            with atomic_write(path) as file:
                write_records(file, format, header(read_groups[barcode]), records)


def write_records(file: BinaryIO, format: str, header: str, records: Iterable[str]) -> None:
    if format == "bam":
        import pysam

        with pysam.AlignmentFile(file, "wb", header=pysam.AlignmentHeader.from_text(header)) as bam:
            for line in (line for text in records for line in text.splitlines()):
                bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    elif format == "fastq.gz":
        with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as packed:
            packed.writelines(text.encode() for text in records)
    else:
        file.write(header.encode() if format == "sam" else b"")
        file.writelines(text.encode() for text in records)


def _ending(out: Path) -> str:
    ending = next((ending for ending in _FORMATS if out.name.lower().endswith(ending)), None)
    if ending is None:
        raise WavesmithError(f"--out {out}: the name must end in {', '.join(_FORMATS)}, or be - for standard output.")
    return ending


def _holds_our_calls(path: Path, format: str) -> bool:
    """A file that another program has sorted or filtered since names that program too, and is no longer ours."""
    try:
        with (gzip.open if format in ("bam", "fastq.gz") else open)(path, "rb") as file:
            if format.startswith("fastq"):
                line = file.readline(_FIRST_LINE_BYTES)
                return not line or bool(re.match(rb"@\S+ RG:Z:\S+_wavesmith-", line))
            header = takewhile(lambda line: line.startswith((b"@", b"BAM\x01")), file)
            programs = [line for line in header if line.startswith(b"@PG")]
    except zlib.error:
        return False
    return len(programs) == 1 and b"PN:wavesmith" in programs[0]


def _is_our_summary(path: Path) -> bool:
    return is_summary_header(first_bytes(path).partition(b"\n")[0].decode().split("\t"))
