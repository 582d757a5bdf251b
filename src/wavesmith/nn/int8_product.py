"""Inputs within ±1 times a matrix, in eight bits, with AVX2.

Libraries widen each pair of byte products to 32 bits, which takes a second multiplication. Here eight products add up
in 16 bits first, and each row of weights is scaled so that no input can overflow them.
"""

from typing import Any, NamedTuple

import numpy as np

from wavesmith.nanopore.kernels import f32, inlined

# isort: split
from llvmlite import binding, ir
from numba import void
from numba.core import cgutils
from numba.extending import intrinsic

ROWS = 4
"""The inputs that are multiplied at once."""
BLOCK = 16
"""Both sides of a matrix must be multiples of this."""
ZERO = 128
"""The byte that stands for an input of 0, since the instruction wants one side unsigned."""

_LEVELS = 127
_LANES = 8
_STEPS = 4
_INT16_MAX = 2**15 - 1


class Int8Matrix(NamedTuple):
    packed: np.ndarray
    """(outputs / 8, inputs / 16, 5, 32): four vectors of weights, then one that takes ZERO's part out of their sums."""
    scales: np.ndarray
    """From each output's integer sum to its value."""


def is_supported() -> bool:
    return bool(binding.get_host_cpu_features().get("avx2"))


def quantised(weight: np.ndarray) -> Int8Matrix:
    """`weight` is (outputs, inputs)."""
    # An instruction adds two products, saturating. Four of those sums then share one of a lane's two halves.
    grouped = weight.reshape(len(weight), -1, _STEPS, 2, 2)
    sizes = np.abs(grouped)
    # Rounding can add a half to each weight.
    by_pair = sizes.sum(4).max((1, 2, 3)) / (_INT16_MAX // (ZERO + _LEVELS) - 1)
    by_half = sizes.sum((2, 4)).max((1, 2)) / (_INT16_MAX // _LEVELS - _STEPS)
    steps = np.maximum(by_pair, by_half).clip(min=1e-20)
    integers = (grouped / steps[:, None, None, None, None]).round().astype(np.int8)
    tiles = integers.reshape(-1, _LANES, *integers.shape[1:]).transpose(0, 2, 3, 1, 4, 5)
    offsets = np.ascontiguousarray(-ZERO * tiles.sum((2, 5)), np.int16).view(np.int8)
    packed = _aligned((*tiles.shape[:2], _STEPS + 1, 4 * _LANES))
    packed[:, :, :_STEPS] = tiles.reshape(*tiles.shape[:3], -1)
    packed[:, :, _STEPS] = offsets.reshape(*tiles.shape[:2], -1)
    return Int8Matrix(packed, (steps / _LEVELS).astype(f32))


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """A vector that straddles two cache lines takes two loads."""
    size = int(np.prod(shape))
    room = np.empty(size + 64, np.int8)
    return room[-room.ctypes.data % 64 :][:size].reshape(shape)


@inlined
def to_bytes(values: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        out[i] = np.int32(values[i] * f32(_LEVELS) + f32(ZERO + 0.5))


@intrinsic
def multiply(typing_context: Any, inputs: Any, packed: Any, sums: Any) -> Any:
    """For compiled code: (ROWS, inputs) of uint8, times a packed matrix, into (ROWS, outputs) of int32."""
    return void(inputs, packed, sums), _emit_product


def _emit_product(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    inputs, packed, sums = (
        context.make_array(kind)(context, builder, value) for kind, value in zip(signature.args, arguments, strict=True)
    )
    word = ir.IntType(32)
    index = ir.IntType(64)
    as_bytes = ir.VectorType(ir.IntType(8), 4 * _LANES)
    as_halves = ir.VectorType(ir.IntType(16), 2 * _LANES)
    as_words = ir.VectorType(word, _LANES)

    def instruction(name: str, result: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx2.{name}"), operands)

    def place(outer: Any, size: Any, inner: Any) -> Any:
        return builder.add(builder.mul(outer, size), inner)

    def address(array: Any, kind: Any, at: Any) -> Any:
        return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [at])

    def load(array: Any, kind: Any, group: Any, size: int, member: int) -> Any:
        return builder.load(address(array, kind, place(group, index(size), index(member))), align=1)

    def in_every_lane(value: Any) -> Any:
        first = builder.insert_element(as_words(None), value, word(0))
        return builder.bitcast(builder.shuffle_vector(first, first, as_words(None)), as_bytes)

    tiles, blocks, *_ = cgutils.unpack_tuple(builder, packed.shape)
    totals = [cgutils.alloca_once(builder, as_words) for _ in range(ROWS)]
    with cgutils.for_range(builder, tiles) as tile:
        for total in totals:
            builder.store(as_words(None), total)
        with cgutils.for_range(builder, blocks) as block:
            here = place(tile.index, blocks, block.index)
            weights = [load(packed, as_bytes, here, _STEPS + 1, step) for step in range(_STEPS)]
            offsets = load(packed, as_halves, here, _STEPS + 1, _STEPS)
            for row, total in enumerate(totals):
                halves = offsets  # these sums may wrap around on the way, since the last one fits
                for step, weight in enumerate(weights):
                    four = load(inputs, word, place(index(row), blocks, block.index), _STEPS, step)
                    halves = builder.add(halves, instruction("pmadd.ub.sw", as_halves, in_every_lane(four), weight))
                widened = instruction("pmadd.wd", as_words, halves, as_halves([1] * 2 * _LANES))
                builder.store(builder.add(builder.load(total), widened), total)
        for row, total in enumerate(totals):
            builder.store(builder.load(total), address(sums, as_words, place(index(row), tiles, tile.index)), align=1)
