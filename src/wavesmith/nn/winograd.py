"""A convolution of width 3 in 4/9 of the multiplications, for training on a CPU.

This is Winograd's F(6, 3) (Lavin and Gray, arXiv 1509.09308). Six outputs and their eight inputs make a tile. The tile
and the taps are each evaluated as polynomials at eight points, multiplied point by point, and interpolated.

A dilated convolution is a plain one over each of `dilation` interleaved strands of a clip. All strands of a batch are
laid end to end with a zero between them, so that short clips waste no part of a tile.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_OUTPUTS = 6
_INPUTS = _OUTPUTS + 2
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
"""With infinity, these lose the least to rounding."""
_LEAST_CHANNELS = 64
"""With fewer, the transforms cost more than they save."""


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_OF_TAPS = torch.from_numpy(_evaluation(3)).float()
_OF_INPUTS = torch.from_numpy(np.linalg.inv(_evaluation(_INPUTS)).T.copy()).float()
_TO_OUTPUTS = torch.from_numpy(_evaluation(_OUTPUTS).T.copy()).float()


class _Tiling(NamedTuple):
    """Frames are numbered through the whole batch. Places are numbered by position in the tile, then by tile."""

    input_frames: Tensor
    """The frame at each place of the input tiles."""
    input_gaps: Tensor
    """The places that hold zeros instead."""
    input_places: Tensor
    """The place of each frame, among the first six positions of the input tiles."""
    output_frames: Tensor
    output_gaps: Tensor
    output_places: Tensor


@lru_cache(maxsize=32)
def _tiling(clips: int, frames: int, dilation: int) -> _Tiling:
    numbers = np.arange(clips * frames).reshape(clips, frames)
    gap = np.full((clips, 1), -1)
    strands = [part for first in range(dilation) for part in (gap, numbers[:, first::dilation])]
    line = np.hstack(strands).ravel()
    tiles = -(-len(line) // _OUTPUTS)
    line = np.pad(line, (0, tiles * _OUTPUTS + 2 - len(line)), constant_values=-1)
    tiled = line[np.arange(_INPUTS)[:, None] + _OUTPUTS * np.arange(tiles)]
    parts = []
    for held, once in ((tiled, tiled[:_OUTPUTS]), (tiled[1:-1], tiled[1:-1])):
        real = np.flatnonzero(once >= 0)
        places = np.empty(numbers.size, np.int64)
        places[once.ravel()[real]] = real
        parts += [held.clip(min=0).ravel(), np.flatnonzero(held < 0), places]
    return _Tiling(*map(torch.from_numpy, parts))


def _tiles(x: Tensor, frames: Tensor, gaps: Tensor) -> Tensor:
    return x.flatten(0, 1).index_select(0, frames).index_fill_(0, gaps, 0)


def _transformed(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Mix the positions of each tile. Returns (positions, tiles, channels)."""
    return (matrix @ tiles.reshape(matrix.shape[1], -1)).view(len(matrix), -1, tiles.shape[-1])


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
        tiling = ctx.tiling = _tiling(*x.shape[:2], dilation)
        inputs = _transformed(_OF_INPUTS, _tiles(x, tiling.input_frames, tiling.input_gaps))
        taps = _transformed(_OF_TAPS, weight.permute(2, 1, 0))
        ctx.save_for_backward(inputs, taps)
        products = inputs @ taps
        if bias is not None:
            products[_POINTS.index(1)] += bias  # Every power of 1 is 1, so this reaches all six outputs.
        y = x.new_empty(*x.shape[:2], len(weight))
        outputs = _transformed(_TO_OUTPUTS, products).flatten(0, 1)
        torch.index_select(outputs, 0, tiling.output_places, out=y.flatten(0, 1))
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_y: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        inputs, taps = ctx.saved_tensors
        tiling = ctx.tiling
        by_products = _transformed(_TO_OUTPUTS.T, _tiles(by_y, tiling.output_frames, tiling.output_gaps))
        by_bias = by_products[_POINTS.index(1)].sum(0) if ctx.needs_input_grad[2] else None
        by_weight = _transformed(_OF_TAPS.T, by_products.mT @ inputs).permute(1, 2, 0)
        by_tiles = _transformed(_OF_INPUTS.T, by_products @ taps.mT)
        by_tiles[:2, 1:] += by_tiles[_OUTPUTS:, :-1]  # A tile's last two inputs are the next one's first.
        by_x = by_tiles.flatten(0, 1).index_select(0, tiling.input_places)
        return by_x.view(*by_y.shape[:2], -1), by_weight, by_bias, None


def suits(x: Tensor, weight: Tensor) -> bool:
    """Rounding errors pass between the clips of a batch, so this is for training only, and not in bfloat16."""
    is_plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    learns = torch.is_grad_enabled() and weight.requires_grad and not torch.compiler.is_compiling()
    return is_plain and learns and weight.shape[2] == 3 and min(weight.shape[:2]) >= _LEAST_CHANNELS


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    """(batch, time, inputs) to (batch, time, outputs), with zeros beyond each clip's ends."""
    return _Convolution.apply(x, weight, bias, dilation)
