"""`basecall`: the plan by which the runner turns files of reads into files of calls."""

import shlex
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from wavesmith.data.cache import stamp_of
from wavesmith.data.recording import Problem
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError, require_extra, some_of
from wavesmith.inference.execution import Plan, complete, executed
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.store import Store, open_store
from wavesmith.inference.work import Findings, Item
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice
from wavesmith.tasks.basecaller.calling.blocks import chunks_a_block, list_blocks
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.calling.migration import adopt_journal, journal_folder
from wavesmith.tasks.basecaller.calling.output import CallFiles, format_of, print_calls
from wavesmith.tasks.basecaller.calling.records import model_name, sam_header
from wavesmith.tasks.basecaller.calling.summary import summary_columns
from wavesmith.tasks.basecaller.calling.tally import Tally
from wavesmith.tasks.basecaller.calling.work import CallingWork
from wavesmith.tasks.basecaller.reads.files import UNCLASSIFIED, barcode_of, find_read_files, listed_ids
from wavesmith.tasks.basecaller.sequences.reference import Reference

STANDARD_OUTPUT = "-"
_UNIT = "signal blocks"
_SHAPING_OPTIONS = ("format", "reference", "read_ids", "min_quality", "trim", "rna", "by_barcode", "any_chemistry")


class BasecallCounts(TypedDict):
    reads: int
    written: int
    low_quality: int
    empty: int
    damaged: int
    bases: int
    resumed: int
    """Reads that an earlier command had called. They count in all but `samples` and `seconds`."""
    repeated: int
    """Further copies of a read, which are left out."""
    wrong_chemistry: int
    """Reads that the model is wrong for. They are left out, unless `any_chemistry` is set."""
    barcodes: dict[str, int]
    """The reads written of each."""
    samples: int
    seconds: float
    warnings: list[Notice]


class Basecalling:
    def __init__(
        self,
        saved: SavedModel,
        runtime: Runtime,
        reads: Sequence[str | Path],
        out: str | Path,
        options: Mapping[str, Any],
    ) -> None:
        if not reads:
            raise WavesmithError("Give basecall a file of reads, or a folder of them.")
        self.saved = saved
        self.reads = reads
        self.out = out
        self.options = options
        self.format = _chosen_format(out, options)
        if self.format == "bam":
            require_extra("nanopore", "pysam")
        self.bad_links: list[Problem] = []
        self.files = find_read_files(reads, lambda name, cause: self.bad_links.append(Problem(name, "broken", cause)))
        self.barcodes = {path: barcode_of(path) for path in self.files}
        self.caller = Caller(
            saved,
            runtime,
            decoder=options.get("decoder"),
            trim=options.get("trim", True),
            rna=options.get("rna"),
            any_chemistry=options.get("any_chemistry", False),
        )
        self.work = CallingWork(
            self.caller,
            model_name(saved),
            genome=Reference(Path(options["reference"])) if options.get("reference") else None,
            ids=listed_ids(Path(options["read_ids"])) if options.get("read_ids") else None,
            min_quality=float(options.get("min_quality", 0)),
            is_fastq=self.format.startswith("fastq"),
        )
        self.tally = Tally(reads, self.work.ids)

    def run(self) -> BasecallCounts:
        self.tally.log.warn(*self.caller.notices)
        started = time.perf_counter()
        findings = self._print() if str(self.out) == STANDARD_OUTPUT else self._write()
        counts = self.tally.log.counts
        counts["damaged"] += len(findings.problems)
        damage = [Notice("damage", f"{problem.id}: {problem.cause}") for problem in findings.problems]
        totals = {key: counts[key] for key, kind in BasecallCounts.__annotations__.items() if kind is int}
        others = {
            "barcodes": dict(sorted(self.tally.barcodes.items())) if any(self.barcodes.values()) else {},
            "seconds": time.perf_counter() - started,
            "warnings": findings.notices + damage + self.tally.log.warnings,
        }
        return cast(BasecallCounts, totals | others)

    def _write(self) -> Findings:
        columns = summary_columns(bool(self.work.genome), any(self.barcodes.values()))
        writer = CallFiles(Path(self.out), self._barcodes_to_write(), self._header, columns, self.tally)
        plan = Plan(self.work, self._settings(), self._items, writer, _UNIT, self._prepare)
        inputs = [*self.reads, *self.files, self.options.get("reference"), self.options.get("read_ids")]
        with executed(plan, self.saved, inputs, self.options) as execution:
            self.tally.add_all(execution.store)
            return execution.findings

    def _print(self) -> Findings:
        """FASTQ comes as it is called. A header must list the read groups, which are known only at the end."""

        def print_finished() -> None:
            for item, parts in store.drain():
                self.tally.new_blocks.add(item.id)
                sys.stdout.writelines(text.records for text in self.tally.add(item, parts))
                sys.stdout.flush()

        findings = Findings()
        workers = self.options.get("workers")
        cluster = self.options.get("cluster")
        with open_store(None, None) as store:
            store.add(self._items(findings, store))
            if self.format == "fastq":
                complete(self.work, store, findings, workers, cluster, _UNIT, print_finished)
                self.tally.close()
            else:
                complete(self.work, store, findings, workers, cluster, _UNIT)
                self.tally.add_all(store)
                print_calls(self.format, self._header, self.tally, store)
        return findings

    def _items(self, findings: Findings, store: Store) -> Iterator[Item]:
        findings.problems += self.bad_links
        chunking = self.caller.chunking
        return list_blocks(self.files, self.work.ids, chunking, chunks_a_block(self.saved, chunking), store)

    def _prepare(self, store: Store) -> None:
        if self.options.get("restart"):
            shutil.rmtree(journal_folder(Path(self.out)), ignore_errors=True)
            store.clear()
        self.tally.new_blocks.update(adopt_journal(Path(self.out), self.saved, self.work, store))

    def _barcodes_to_write(self) -> list[str]:
        if not self.options.get("by_barcode"):
            return []
        loose = [path for path, barcode in self.barcodes.items() if barcode is None]
        if len(loose) == len(self.files):
            raise WavesmithError(
                f"--by-barcode: no file of {some_of(self.reads)} lies in a barcode's folder, such as "
                "pod5_pass/barcode01. Barcodes are not sought in the reads: call them, then demultiplex the calls."
            )
        if loose:
            text = f"Files in no barcode's folder count as {UNCLASSIFIED}: {some_of(loose, 3)}"
            self.tally.log.warn(Notice("barcodes", text))
        return sorted({barcode or UNCLASSIFIED for barcode in self.barcodes.values()})

    def _settings(self) -> dict[str, object]:
        work = self.work
        return {
            "reference": work.genome and stamp_of(str(work.genome.path)),
            "read_ids": None if work.ids is None else digest(ascii(sorted(work.ids)).encode()),
            "min_quality": work.min_quality,
            "is_fastq": work.is_fastq,
            "caller": [self.caller.decoder.method, self.caller.trim, self.caller.rna, self.caller.any_chemistry],
        }

    def _header(self, read_groups: Iterable[str]) -> str:
        """Its command leaves out what has no bearing on the calls, such as the workers."""
        words = ["wavesmith", "basecall", self.saved.folder, *self.reads]
        words += [f"--out={self.out}", f"--decoder={self.caller.decoder.method}"]
        for name in _SHAPING_OPTIONS:
            value = self.options.get(name)
            flag = name.replace("_", "-")
            if value is False and name in ("trim", "rna"):
                words.append(f"--no-{flag}")
            elif value:
                words.append(f"--{flag}" if value is True else f"--{flag}={value}")
        lengths = self.work.genome.lengths if self.work.genome else {}
        return sam_header(lengths, read_groups, shlex.join(map(str, words)))


def _chosen_format(out: str | Path, options: Mapping[str, Any]) -> str:
    if str(out) != STANDARD_OUTPUT:
        if options.get("format"):
            raise WavesmithError("--format is for standard output, --out -. A file's format follows from its name.")
        return format_of(Path(out))
    chosen: str = options.get("format") or ("sam" if options.get("reference") else "fastq")
    if options.get("by_barcode"):
        raise WavesmithError("--by-barcode writes several files, so --out must name one, not standard output.")
    if chosen == "fastq" and options.get("reference"):
        raise WavesmithError("--reference: FASTQ on standard output has no place for alignments. Use --format sam.")
    return chosen
