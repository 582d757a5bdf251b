"""The files of calls, FASTQ, SAM or BAM, and their summary, as they are written from the store."""

import gzip
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.inference.execution import Writer, Written
from wavesmith.inference.store import Store
from wavesmith.outputs import Guard, OutputRefused
from wavesmith.tasks.basecaller.calling.records import tabbed
from wavesmith.tasks.basecaller.calling.tally import Tally

_FORMATS = {
    ".fastq": "fastq",
    ".fq": "fastq",
    ".fastq.gz": "fastq.gz",
    ".fq.gz": "fastq.gz",
    ".bam": "bam",
    ".sam": "sam",
}
_GZIP_LEVEL = 4

Header = Callable[[Iterable[str]], str]
"""Makes a SAM header of the read groups' lines."""


@dataclass
class CallFiles(Writer):
    out: Path
    barcodes: Sequence[str]
    """Each gets a file of the output's name, in a folder of its own. With none, there is one file."""
    header: Header
    columns: Sequence[str]
    tally: Tally

    @cached_property
    def summary(self) -> Path:
        """Where calls of another ending have taken the usual name, this one keeps its ending."""
        usual = self.out.with_name(f"{self.out.name[: -len(_ending(self.out))]}_summary.tsv")
        own = self.out.with_name(f"{self.out.name}_summary.tsv")
        try:
            Guard().claim(usual, self.out.name)
        except OutputRefused as refusal:
            if refusal.reason == "other_owner":
                note(f"{usual.name} belongs to other calls, so the summary of these is {own}.")
                return own
        return own if own.exists() else usual

    def files(self, store: Store) -> Iterable[Path]:
        return [*self._calls.values(), self.summary]

    def claim(self, store: Store, guard: Guard) -> None:
        for path in self._calls.values():
            guard.claim(path)
        guard.claim(self.summary, self.out.name)

    def write(self, store: Store, guard: Guard) -> Written:
        """One file is open at a time, however many barcodes there are."""
        self.tally.add_all(store)
        self.claim(store, guard)
        with guard.writing(self.summary, self.out.name) as file:
            file.write(tabbed(self.columns).encode())
            for text in self.tally.written(store):
                file.write(tabbed(text.summary[column] for column in self.columns).encode())
        for barcode, path in self._calls.items():
            with guard.writing(path) as file:
                _write_calls(file, format_of(self.out), self.header, self.tally, store, barcode)
        return Written(self.tally.log.counts["written"], "reads")

    @property
    def _calls(self) -> dict[str | None, Path]:
        return {barcode: self.out.parent / barcode / self.out.name for barcode in self.barcodes} or {None: self.out}


def format_of(out: Path) -> str:
    return _FORMATS[_ending(out)]


def print_calls(format: str, header: Header, tally: Tally, store: Store) -> None:
    """By way of a file, since pysam cannot write to every kind of standard output."""
    with tempfile.TemporaryFile() as whole:
        _write_calls(whole, format, header, tally, store, None)
        whole.seek(0)
        sys.stdout.flush()
        shutil.copyfileobj(whole, sys.stdout.buffer)
        sys.stdout.flush()


def _write_calls(file: BinaryIO, format: str, header: Header, tally: Tally, store: Store, barcode: str | None) -> None:
    records = (text.records for text in tally.written(store, barcode))
    groups = [line for own, lines in tally.read_groups.items() if barcode in (None, own) for line in lines]
    if format == "bam":
        import pysam

        with pysam.AlignmentFile(file, "wb", header=pysam.AlignmentHeader.from_text(header(groups))) as bam:
            for line in (line for text in records for line in text.splitlines()):
                bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    elif format == "fastq.gz":
        with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as packed:
            packed.writelines(text.encode() for text in records)
    else:
        file.write(header(groups).encode() if format == "sam" else b"")
        file.writelines(text.encode() for text in records)


def _ending(out: Path) -> str:
    ending = next((ending for ending in _FORMATS if out.name.lower().endswith(ending)), None)
    if ending is None:
        raise WavesmithError(f"--out {out}: the name must end in {', '.join(_FORMATS)}, or be - for standard output.")
    return ending
