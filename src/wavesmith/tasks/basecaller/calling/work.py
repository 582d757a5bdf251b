"""What a worker does with blocks of reads, and what the store keeps of each read."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wavesmith.errors import WavesmithError
from wavesmith.inference.lanes import check_stop
from wavesmith.inference.work import Item, Outcome
from wavesmith.tasks.basecaller.calling.blocks import Block
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.calling.records import Record
from wavesmith.tasks.basecaller.calling.result import CalledRead
from wavesmith.tasks.basecaller.calling.summary import summary_cells
from wavesmith.tasks.basecaller.reads.files import reads_between
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.tasks.basecaller.sequences.reference import Reference

_GPU_JOB_COST = 20


class Text(NamedTuple):
    """A read, as the outputs will hold it."""

    outcome: str
    """written, low_quality, empty or wrong_chemistry. Only the first has the fields below."""
    bases: int = 0
    read_group: str = ""
    records: str = ""
    summary: Mapping[str, str] = {}


class Entry(NamedTuple):
    read_id: str
    checksum: int
    samples: int
    """Those that were called."""
    is_wrong_chemistry: bool
    text: Text


class CalledBlock(NamedTuple):
    entries: list[Entry]
    damage: list[tuple[str, str]]
    """The name of each read or file that is damaged, and the cause."""

    def encoded(self) -> list[bytes]:
        return [zlib.compress(json.dumps(self).encode(), 1)]

    @classmethod
    def decoded(cls, parts: Iterable[bytes]) -> "CalledBlock":
        entries, damage = json.loads(zlib.decompress(b"".join(parts)))
        return cls([Entry(*entry)._replace(text=Text(*entry[-1])) for entry in entries], damage)


@dataclass(frozen=True)
class CallingWork:
    caller: Caller
    model_name: str
    genome: Reference | None
    ids: set[str] | None
    min_quality: float
    is_fastq: bool

    def open(self) -> None:
        self.job_cost()

    def job_cost(self) -> float:
        """A GPU needs more reads at once, to fill its batches."""
        return _GPU_JOB_COST if self.caller.runtime.is_on_gpu else 1

    def outcomes(
        self, items: Sequence[Item], earlier: Callable[[Read], Text | None] = lambda read: None
    ) -> Iterator[Outcome]:
        """Blocks share batches, which small files would not fill. A read that has an `earlier` text is not called."""
        blocks = [Block(*item.content) for item in items]
        loaded = [self._load(block) for block in blocks]
        known = [[self._without_calling(read, earlier(read)) for read in reads] for reads, _ in loaded]
        uncalled = [
            (read, block.barcode)
            for block, (reads, _), texts in zip(blocks, loaded, known, strict=True)
            for read, text in zip(reads, texts, strict=True)
            if text is None
        ]
        called = iter(self._texts(uncalled))
        for block, (reads, damage), texts in zip(blocks, loaded, known, strict=True):
            result = CalledBlock([], damage)
            notices = []
            for read, known_text in zip(reads, texts, strict=True):
                text = known_text or next(called)
                if isinstance(text, Exception):
                    damage.append((f"{block.path}, read {read.id}", f"could not be called: {text!r}"))
                    continue
                is_wrong, warnings = self.caller.suitability(read.chemistry)
                result.entries.append(Entry(read.id, read.checksum, 0 if known_text else len(read.raw), is_wrong, text))
                notices += warnings
            if not Path(block.path).is_file():
                yield Outcome(kind="missing", cause="no such file")
            elif damage and not result.entries:  # It is tried again, since the fault may be a disk's.
                yield Outcome(kind="broken", cause=damage[0][1])
            else:
                yield Outcome(result.encoded(), list(dict.fromkeys(notices)))

    def _load(self, block: Block) -> tuple[list[Read], list[tuple[str, str]]]:
        check_stop()
        damage: list[tuple[str, str]] = []
        reads = reads_between(Path(block.path), block.start, block.end, lambda *fault: damage.append(fault), self.ids)
        return list(reads), damage

    def _without_calling(self, read: Read, earlier: Text | None) -> Text | None:
        if not self.caller.any_chemistry and self.caller.suitability(read.chemistry).is_wrong:
            return Text("wrong_chemistry")
        return earlier

    def _texts(self, reads: Sequence[tuple[Read, str | None]]) -> Sequence[Text | Exception]:
        """For reads with their barcodes. An unforeseen error costs only the read that causes it."""
        try:
            calls = self.caller.call(read for read, _ in reads)
            return [self._text(called, barcode) for called, (_, barcode) in zip(calls, reads, strict=True)]
        except (WavesmithError, ImportError):
            raise
        except Exception as error:
            if len(reads) == 1:
                return [error]
        return [text for read in reads for text in self._texts([read])]

    def _text(self, called: CalledRead, barcode: str | None) -> Text:
        sequence = called.call.sequence
        if not sequence or called.qscore < self.min_quality:
            return Text("low_quality" if sequence else "empty")
        hits = self.genome.hits(sequence) if self.genome else []
        record = Record(called, self.model_name, self.caller.signal.scaling, barcode, hits)
        records = record.fastq() if self.is_fastq else record.sam()
        return Text("written", len(sequence), record.read_group(), records, summary_cells(record, bool(self.genome)))
