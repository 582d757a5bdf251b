"""`basecall`: from files of reads to files of calls, by way of a journal from which it can resume."""

import os
import re
import shlex
import shutil
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypedDict, cast

from wavesmith.console import counted, note
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError, require_extra, some_of
from wavesmith.files import read_text
from wavesmith.models.store import SavedModel
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.calling.journal import Entry, Journal, journal_for
from wavesmith.tasks.basecaller.calling.output import claim_call_files, format_of, publish, write_records
from wavesmith.tasks.basecaller.calling.records import Record, sam_header
from wavesmith.tasks.basecaller.calling.result import CalledRead
from wavesmith.tasks.basecaller.calling.summary import summary_columns, summary_row
from wavesmith.tasks.basecaller.reads.files import UNCLASSIFIED, barcode_of, find_read_files
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.tasks.basecaller.sequences.reference import Reference

_STANDARD_OUTPUT = "-"
_STREAM_FORMATS = ("fastq", "sam", "bam")


class BasecallCounts(TypedDict):
    reads: int
    written: int
    low_quality: int
    empty: int
    damaged: int
    bases: int
    resumed: int
    """Reads that an interrupted command had called. They count in all but `samples` and `seconds`."""
    repeated: int
    wrong_chemistry: int
    barcodes: dict[str, int]
    """The reads written of each."""
    samples: int
    seconds: float
    warnings: list[str]


@dataclass(frozen=True)
class BasecallRequest:
    reads: Sequence[str | Path]
    out: str | Path
    reference: Path | None
    read_ids: Path | None
    min_quality: float
    by_barcode: bool
    format: str | None
    restart: bool


class Basecalling:
    def __init__(self, saved: SavedModel, caller: Caller, request: BasecallRequest) -> None:
        self.saved = saved
        self.caller = caller
        self.request = request
        self.format = _chosen_format(request)
        if self.format == "bam":
            require_extra("nanopore", "pysam")
        self.files = find_read_files(request.reads, caller.report)
        self.sources = {path: _stamp(path) for path in self.files}
        self.barcodes = {path: barcode_of(path) for path in self.files}
        self.columns = summary_columns(bool(request.reference), any(self.barcodes.values()))
        self.wanted = _listed_ids(request.read_ids) if request.read_ids else None
        self.written_by_barcode = Counter[str]()
        self.outputs = None
        if str(request.out) != _STANDARD_OUTPUT:
            inputs = [*request.reads, request.reference, request.read_ids]
            self.outputs = claim_call_files(Path(request.out), inputs, self._barcodes_to_write())
        self.genome = Reference(request.reference) if request.reference else None
        self.lengths = self.genome.lengths if self.genome and self.format in ("sam", "bam") else {}

    def run(self) -> BasecallCounts:
        started = time.perf_counter()
        if self.outputs is None:
            self._write_to_standard_output()
        else:
            with journal_for(Path(self.request.out)) as journal:
                self._fill(journal)
                publish(journal, self.outputs, self.format, self._header, self.columns)
        totals = {key: self.caller.counts[key] for key, kind in BasecallCounts.__annotations__.items() if kind is int}
        barcodes = dict(sorted(self.written_by_barcode.items()))
        others = {"barcodes": barcodes, "seconds": time.perf_counter() - started, "warnings": self.caller.warnings}
        return cast(BasecallCounts, totals | others)

    def _barcodes_to_write(self) -> list[str]:
        if not self.request.by_barcode:
            return []
        loose = [path for path, barcode in self.barcodes.items() if barcode is None]
        if len(loose) == len(self.files):
            raise WavesmithError(
                f"--by-barcode: no file of {some_of(self.request.reads)} lies in a barcode's folder, such as "
                "pod5_pass/barcode01. Barcodes are not sought in the reads: call them, then demultiplex the calls."
            )
        if loose:
            self.caller.warn_once(f"Files in no barcode's folder count as {UNCLASSIFIED}: {some_of(loose, 3)}")
        return sorted({barcode or UNCLASSIFIED for barcode in self.barcodes.values()})

    def _write_to_standard_output(self) -> None:
        entries = self._new_entries(Counter())
        if self.format == "fastq":
            for entry in entries:
                sys.stdout.write(entry.records)
                sys.stdout.flush()
            return
        # A header must list the read groups, which are known only at the end.
        with tempfile.TemporaryFile("w+", encoding="utf-8") as records, tempfile.TemporaryFile() as whole:
            read_groups = set()
            for entry in entries:
                records.write(entry.records)
                read_groups.add(entry.read_group)
            records.seek(0)
            write_records(whole, self.format, self._header(read_groups - {""}), records)
            whole.seek(0)
            sys.stdout.flush()
            shutil.copyfileobj(whole, sys.stdout.buffer)
            sys.stdout.flush()

    def _fill(self, journal: Journal) -> None:
        settings = self._settings()
        if self.request.restart or not journal.count:
            journal.start(settings)
        changed = [name for name, value in settings.items() if (journal.settings or {}).get(name) != value]
        sources = set(self.sources.values())
        done = Counter[int]()
        for _, entry in journal.entries():
            if changed or entry.source not in sources:
                raise WavesmithError(
                    f"{self.request.out}: an interrupted command has called {journal.count:,} reads for it, and "
                    f"differs from this one in: {', '.join(changed) or 'the files of reads'}. Repeat that command to "
                    "resume it, or add --restart to discard its calls."
                )
            done[hash((entry.source, entry.read_id))] += 1
            self._count(entry)
        self.caller.counts["resumed"] = journal.count
        if journal.count:
            note(f"Resuming after {journal.count:,} reads.")
        try:
            for entry in self._new_entries(done):
                journal.add(entry)
        except KeyboardInterrupt:
            note(f"Stopped after {journal.count:,} reads. The same command resumes.")
            raise

    def _new_entries(self, done: Counter[int]) -> Iterator[Entry]:
        """Reads that are `done` are still opened, so that counts and warnings are those of an unbroken run."""
        missing = set(self.wanted or ())
        paths = deque[Path]()  # of the reads that the caller holds, which it returns in order

        def reads() -> Iterator[Read]:
            for path, read in self.caller.open_files(self.files, self.request.reads, self.wanted):
                missing.discard(read.id)
                key = hash((self.sources[path], read.id))
                if done[key]:
                    done[key] -= 1
                else:
                    paths.append(path)
                    yield read

        for called in counted(self.caller.call(reads()), "Reads"):
            entry = self._entry(called, paths.popleft())
            self._count(entry)
            yield entry
        if missing:
            self.caller.warn_once(f"{len(missing):,} listed reads were not found: {some_of(sorted(missing), 3)}")

    def _entry(self, called: CalledRead, path: Path) -> Entry:
        sequence = called.call.sequence
        if not sequence or called.qscore < self.request.min_quality:
            return Entry(self.sources[path], called.read.id, "low_quality" if sequence else "empty")
        hits = self.genome.hits(sequence) if self.genome else []
        model = f"wavesmith-{self.saved.fingerprint[:8]}"
        record = Record(called, model, self.caller.signal.scaling, self.barcodes[path], hits)
        return Entry(
            self.sources[path],
            called.read.id,
            "written",
            bases=len(sequence),
            barcode=record.barcode,
            read_group=record.read_group(),
            records=record.fastq() if self.format.startswith("fastq") else record.sam(),
            summary=summary_row(record, self.columns),
        )

    def _count(self, entry: Entry) -> None:
        self.caller.counts.update({entry.outcome: 1, "bases": entry.bases})
        if entry.records and "alias" in self.columns:
            self.written_by_barcode[entry.barcode or UNCLASSIFIED] += 1

    def _settings(self) -> dict[str, Any]:
        """All that an entry depends on, apart from its read."""
        request = self.request
        return {
            "the version of Wavesmith": version("wavesmith"),
            "the model": self.saved.fingerprint + digest(self.saved.card.model_dump_json().encode()),
            "--reference": request.reference and _stamp(request.reference),
            "--read-ids": None if self.wanted is None else digest(ascii(sorted(self.wanted)).encode()),
            "--min-quality": repr(float(request.min_quality)),
            "--decoder": self.caller.decoder.method,
            "--no-trim": not self.caller.trim,
            "--rna": self.caller.rna,
            "the barcode folders": any(self.barcodes.values()),
        }

    def _header(self, read_groups: Iterable[str]) -> str:
        request = self.request
        words = ["wavesmith", "basecall", self.saved.folder, *request.reads]
        values = {
            "--out": request.out,
            "--format": request.format,
            "--reference": request.reference,
            "--read-ids": request.read_ids,
            "--min-quality": request.min_quality,
            "--decoder": self.caller.decoder.method,
        }
        switches = {
            "--no-trim": not self.caller.trim,
            "--rna": self.caller.rna,
            "--no-rna": self.caller.rna is False,
            "--by-barcode": request.by_barcode,
        }
        words += [f"{flag}={value}" for flag, value in values.items() if value]
        words += [flag for flag, is_on in switches.items() if is_on]
        return sam_header(self.lengths, read_groups, shlex.join(map(str, words)))


def _chosen_format(request: BasecallRequest) -> str:
    if str(request.out) != _STANDARD_OUTPUT:
        if request.format:
            raise WavesmithError("--format is for standard output, --out -. A file's format follows from its name.")
        return format_of(Path(request.out))
    chosen = request.format or ("sam" if request.reference else "fastq")
    if chosen not in _STREAM_FORMATS:
        raise WavesmithError(f"--format must be one of {', '.join(_STREAM_FORMATS)}.")
    if request.by_barcode:
        raise WavesmithError("--by-barcode writes several files, so --out must name one, not standard output.")
    if chosen == "fastq" and request.reference:
        raise WavesmithError("--reference: FASTQ on standard output has no place for alignments. Use --format sam.")
    return chosen


def _stamp(path: Path) -> str:
    """Changes when the file does. Hashing a run's content would take as long as reading it."""
    status = path.stat()
    return digest(os.fsencode(f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"))


def _listed_ids(path: Path) -> set[str]:
    """One id a line, or a table with a read_id column, such as a summary."""
    rows = [[cell.strip('"') for cell in re.split(r"[\s,;]+", line.strip())] for line in read_text(path).splitlines()]
    header = next((number for number, row in enumerate(rows) if "read_id" in map(str.lower, row)), None)
    column = 0 if header is None else [cell.lower() for cell in rows[header]].index("read_id")
    return {row[column] for row in rows[0 if header is None else header + 1 :] if len(row) > column} - {""}
