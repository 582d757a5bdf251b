"""A product of bytes for compiled code, in AVX-512's VNNI or in AVX2. int8_product.py lays out the weights."""

from typing import Any

from wavesmith.tasks.basecaller.networks.product_code import INDEX, WORD, ProductCode, instruction

# isort: split
import numba
from llvmlite import ir
from numba.core import cgutils, codegen

ROWS = 8
"""The inputs that are multiplied at once."""
AVX2_LANES = 8
AVX2_STEPS = 4
"""The vectors of weights whose products are summed in 16 bits."""
VNNI_LANES = 32
"""Two vectors' worth, so that each input that is loaded serves twice."""

_AVX2_ROWS = 4  # more would not fit its 16 registers


def instruction_sets() -> list[str]:
    """Those that numba may use here, the faster first."""
    features = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    enabled = (codegen.get_host_cpu_features() if features is None else features).split(",")
    return [name for name in ("avx512vnni", "avx2") if f"+{name}" in enabled]


@instruction
def multiply(typing_context: Any, inputs: Any, packed: Any, sums: Any) -> Any:
    """(ROWS, inputs) of uint8, times a packed matrix, into (ROWS, outputs) of int32. The layout picks the code."""
    emit = _Product.with_vnni if packed.ndim == 3 else _Product.with_avx2
    return numba.void(inputs, packed, sums), lambda *arguments: emit(_Product(*arguments))


class _Product(ProductCode):
    """A lane is one output, and takes four inputs at a time."""

    def with_vnni(self) -> None:
        builder = self.builder
        words = ir.VectorType(WORD, VNNI_LANES // 2)
        tiles, vectors, _ = cgutils.unpack_tuple(builder, self.packed.shape)
        steps = builder.sub(vectors, INDEX(1))
        totals = {(row, half): cgutils.alloca_once(builder, words) for row in range(ROWS) for half in range(2)}
        with cgutils.for_range(builder, tiles) as tile:
            last = self._place(tile.index, vectors, steps)
            for (_, half), total in totals.items():
                builder.store(self._load(self.packed, words, self._place(last, 2, half)), total)
            with cgutils.for_range(builder, steps) as step:
                here = self._place(tile.index, vectors, step.index)
                weights = [self._load(self.packed, words, self._place(here, 2, half)) for half in range(2)]
                for (row, half), total in totals.items():
                    four = self._in_every_lane(self._place(row, steps, step.index), words)
                    added = self._call("x86.avx512.vpdpbusd.512", words, builder.load(total), four, weights[half])
                    builder.store(added, total)
            for (row, half), total in totals.items():
                self._store(total, self._place(self._place(row, tiles, tile.index), 2, half))

    def with_avx2(self) -> None:
        builder = self.builder
        octets = ir.VectorType(ir.IntType(8), 4 * AVX2_LANES)
        halves = ir.VectorType(ir.IntType(16), 2 * AVX2_LANES)
        words = ir.VectorType(WORD, AVX2_LANES)
        tiles, blocks, *_ = cgutils.unpack_tuple(builder, self.packed.shape)
        totals = [cgutils.alloca_once(builder, words) for _ in range(_AVX2_ROWS)]
        with cgutils.for_range(builder, tiles) as tile, cgutils.for_range(builder, INDEX(ROWS // _AVX2_ROWS)) as part:
            rows = [self._place(part.index, _AVX2_ROWS, row) for row in range(_AVX2_ROWS)]
            for total in totals:
                builder.store(words(None), total)
            with cgutils.for_range(builder, blocks) as block:
                here = self._place(tile.index, blocks, block.index)
                places = [self._place(here, AVX2_STEPS + 1, step) for step in range(AVX2_STEPS + 1)]
                weights = [self._load(self.packed, octets, place) for place in places[:-1]]
                offsets = self._load(self.packed, halves, places[-1])
                for row, total in zip(rows, totals, strict=True):
                    sums = offsets  # these may wrap around on the way, since the last one fits
                    first = self._place(row, blocks, block.index)
                    for step, weight in enumerate(weights):
                        four = builder.bitcast(self._in_every_lane(self._place(first, AVX2_STEPS, step), words), octets)
                        sums = builder.add(sums, self._call("x86.avx2.pmadd.ub.sw", halves, four, weight))
                    widened = self._call("x86.avx2.pmadd.wd", words, sums, halves([1] * halves.count))
                    builder.store(builder.add(builder.load(total), widened), total)
            for row, total in zip(rows, totals, strict=True):
                self._store(total, self._place(row, tiles, tile.index))
