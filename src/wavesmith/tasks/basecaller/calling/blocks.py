"""Files of reads as items of work: blocks of neighbouring reads, each a few seconds of one core's calling."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wavesmith.data.cache import stamp_of
from wavesmith.inference.store import Store
from wavesmith.inference.work import Item
from wavesmith.models.store import SavedModel
from wavesmith.tasks.basecaller.calling.chunking import Chunking
from wavesmith.tasks.basecaller.reads.files import barcode_of, read_sizes

_PRODUCTS_A_BLOCK = 1e11
"""Of a weight and an input. A measured speed would make the same command cut other blocks."""
_INT8_GAIN = 2.5
_MOST_SAMPLES = 400_000
_INT8_ROWS = 8
"""Eight-bit layers take as long for fewer chunks as for this many."""
_COST_OF_OPENING = 0.01


class Block(NamedTuple):
    path: str
    start: int
    end: int | None
    """Places in the file. Its last block has no end."""
    barcode: str | None


def chunks_a_block(saved: SavedModel, chunking: Chunking) -> int:
    weights = len(saved.graph) // 4 if saved.graph else sum(array.size for array in saved.weights.values())
    gain = _INT8_GAIN if saved.card.settings["calling"].get("int8") and not saved.graph else 1
    return max(1, round(min(gain * _PRODUCTS_A_BLOCK * chunking.stride / weights, _MOST_SAMPLES) / chunking.size))


def list_blocks(
    files: Sequence[Path], ids: set[str] | None, chunking: Chunking, size: int, store: Store
) -> Iterator[Item]:
    """`size` is in chunks. The store keeps where each file was cut, so that an unchanged one is not opened again."""
    for number, file in enumerate(files):
        path = str(file.absolute())
        stamp = stamp_of(path)
        note = f"blocks of {path!a}"
        known, cuts = store.read_note(note) or (None, [])
        if known != [store.identity, stamp]:
            cuts = cut(((place, chunking.count(samples)) for place, samples in read_sizes(file, ids)), size)
            store.write_note(note, [[store.identity, stamp], cuts])
        for start, end, chunks in cuts:
            name = f"{path}#{start}" if start else path
            block = Block(path, start, end, barcode_of(file))
            yield Item(
                name, f"{stamp} {end}", f"{number:09} {start:020}", chunks / size + _COST_OF_OPENING, block, path
            )


def cut(reads: Iterable[tuple[int, int]], size: int) -> list[tuple[int, int | None, int]]:
    """From each read's place and chunks, to each block's start, end and chunks."""
    blocks: list[tuple[int, int | None, int]] = []
    start = 0
    held = 0
    for place, chunks in reads:
        fills_its_batches = -held % _INT8_ROWS <= 1
        if held and (held + chunks > 1.5 * size or (held >= size and fills_its_batches)):
            blocks.append((start, place, held))
            start = place
            held = 0
        held += chunks
    return [*blocks, (start, None, held)]
