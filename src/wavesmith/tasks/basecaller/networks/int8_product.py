"""Weights and inputs in eight bits. AVX2 and VNNI get the same integers, and so give the same sums.

With AVX2, libraries widen each pair of byte products to 32 bits, which takes a second multiplication. Here eight
products add up in 16 bits first, and each row of weights is scaled so that no input can overflow them.
"""

from typing import NamedTuple

import numpy as np

from wavesmith.tasks.basecaller.kernels import f32, inlined
from wavesmith.tasks.basecaller.networks.int8_instructions import AVX2_LANES, AVX2_STEPS, VNNI_LANES, instruction_sets

ZERO = 128
"""The byte that stands for an input of 0, since the instructions want one side unsigned."""

_LEVELS = 127
_INT16_MAX = 2**15 - 1


class Int8Matrix(NamedTuple):
    packed: np.ndarray
    """The weights in the order that they are read, among offsets that take ZERO's part out of the sums."""
    scales: np.ndarray
    """From each output's integer sum to its value."""


def suits(outputs: int, inputs: int) -> bool:
    return outputs % VNNI_LANES == 0 and inputs % (4 * AVX2_STEPS) == 0


def quantised(weight: np.ndarray) -> Int8Matrix:
    """`weight` is (outputs, inputs)."""
    integers, steps = rounded(weight)
    return Int8Matrix(packed(integers, instruction_sets()[0]), (steps / _LEVELS).astype(f32))


def rounded(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The integers, and what 1 is worth in each row."""
    # An instruction adds two products, saturating. Four of those sums then share one of a lane's two halves.
    sizes = np.abs(weight).reshape(len(weight), -1, AVX2_STEPS, 2, 2)
    # Rounding can add a half to each weight.
    by_pair = sizes.sum(4).max((1, 2, 3)) / (_INT16_MAX // (ZERO + _LEVELS) - 1)
    by_half = sizes.sum((2, 4)).max((1, 2)) / (_INT16_MAX // _LEVELS - AVX2_STEPS)
    steps = np.maximum(by_pair, by_half).clip(min=1e-20)
    return (weight / steps[:, None]).round().astype(np.int8), steps


def packed(integers: np.ndarray, instruction_set: str) -> np.ndarray:
    outputs, inputs = integers.shape
    if instruction_set == "avx2":
        tiles = integers.reshape(-1, AVX2_LANES, inputs // (4 * AVX2_STEPS), AVX2_STEPS, 2, 2)
        tiles = tiles.transpose(0, 2, 3, 1, 4, 5)
        vectors = tiles.reshape(*tiles.shape[:3], -1)
        offsets = np.ascontiguousarray(-ZERO * tiles.sum((2, 5)), np.int16)
    else:
        tiles = integers.reshape(outputs // VNNI_LANES, VNNI_LANES, -1, 4).transpose(0, 2, 1, 3)
        vectors = tiles.reshape(*tiles.shape[:2], -1)
        offsets = np.ascontiguousarray(-ZERO * tiles.sum((1, 3)), np.int32)
    return _aligned(np.concatenate([vectors, offsets.view(np.int8).reshape(*vectors.shape[:-2], 1, -1)], -2))


def _aligned(array: np.ndarray) -> np.ndarray:
    """A vector that straddles two cache lines takes two loads."""
    room = np.empty(array.size + 64, np.int8)
    copy = room[-room.ctypes.data % 64 :][: array.size].reshape(array.shape)
    copy[:] = array
    return copy


@inlined
def to_bytes(values: np.ndarray, out: np.ndarray) -> None:
    """The values must lie within ±1."""
    for i in range(len(values)):
        out[i] = np.int32(values[i] * f32(_LEVELS) + f32(ZERO + 0.5))
