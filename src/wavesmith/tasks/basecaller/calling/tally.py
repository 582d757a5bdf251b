"""Going through the called blocks in order: which reads are written, and the counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.store import Store
from wavesmith.inference.work import Item
from wavesmith.notices import Notice
from wavesmith.tasks.basecaller.calling.blocks import Block
from wavesmith.tasks.basecaller.calling.work import CalledBlock, Text
from wavesmith.tasks.basecaller.reads.files import UNCLASSIFIED
from wavesmith.tasks.basecaller.reads.log import ReadLog


class Tally:
    """Of a read that is there twice, the first is written."""

    def __init__(self, sources: Sequence[str | Path], ids: set[str] | None) -> None:
        self.log = ReadLog()
        self.barcodes = Counter[str]()
        """The reads written of each."""
        self.read_groups = defaultdict[str, set[str]](set)
        """By barcode."""
        self.new_blocks: set[str] = set()
        """The ids of those that this command called. The others were in the store."""
        self.is_closed = False
        self._sources = sources
        self._has_list = ids is not None
        self._missing = set(ids or ())
        self._copies: set[tuple[str, int]] = set()

    def add(self, item: Item, parts: Iterable[bytes]) -> list[Text]:
        """Returns the reads to be written."""
        block = CalledBlock.decoded(parts)
        counts = self.log.counts
        for name, cause in block.damage:
            self.log.damage(name, cause)
        for number, (read_id, checksum, samples, is_wrong, text) in enumerate(block.entries):
            self._missing.discard(read_id)
            if item.id in self.new_blocks and (samples or text.outcome == "wrong_chemistry"):
                counts["samples"] += samples
            else:
                counts["resumed"] += 1
            if not self.log.is_new(read_id, checksum):
                self._copies.add((item.id, number))
                continue
            counts.update({"bases": text.bases, text.outcome: 1} | ({"wrong_chemistry": 1} if is_wrong else {}))
            counts["usable"] += text.outcome != "wrong_chemistry"
            if text.records:
                self.barcodes[_barcode(item)] += 1
                self.read_groups[_barcode(item)].add(text.read_group)
        return self._written(item, block)

    def add_all(self, store: Store) -> None:
        if not self.is_closed:
            self.new_blocks.update(item.id for _, item in store.pending())
            for item, parts in store.results():
                self.add(item, parts)
            self.close()

    def close(self) -> None:
        self.is_closed = True
        self.log.close(self._sources, self._has_list)
        if not self.log.counts["usable"]:
            raise WavesmithError(
                "No read was called: the model is wrong for all of them. Use another, or --any-chemistry."
            )
        if self._missing:
            text = f"{len(self._missing):,} listed reads were not found: {some_of(sorted(self._missing), 3)}"
            self.log.warn(Notice("missing", text))

    def written(self, store: Store, barcode: str | None = None) -> Iterator[Text]:
        """Again, once all are added: those of one barcode, or all."""
        for item, parts in store.results():
            if barcode in (None, _barcode(item)):
                yield from self._written(item, CalledBlock.decoded(parts))

    def _written(self, item: Item, block: CalledBlock) -> list[Text]:
        entries = enumerate(block.entries)
        return [entry.text for number, entry in entries if entry.text.records and (item.id, number) not in self._copies]


def _barcode(item: Item) -> str:
    return Block(*item.content).barcode or UNCLASSIFIED
