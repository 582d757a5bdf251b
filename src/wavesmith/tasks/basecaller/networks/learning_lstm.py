"""A narrow LSTM and its gradient, for training on a CPU.

oneDNN's threads meet at every frame, and a narrow layer gives them too little to do between. Here each thread takes a
few chunks through all their frames, and only the product with the state is made frame by frame.
"""

from typing import Any

from wavesmith.tasks.basecaller.kernels import compiled, f32, sigmoid, tanh
from wavesmith.tasks.basecaller.networks.product_code import ProductCode, instruction
from wavesmith.tasks.basecaller.torch_threads import on_torch_threads

# isort: split
import numba
import numpy as np
import torch
import torch.nn.functional as F
from llvmlite import ir
from numba.core import cgutils
from torch import Tensor, nn

_ROWS = 4
_LANES = 16
"""The sums of `_ROWS` chunks and this many outputs fill half of AVX2's registers."""
_WIDEST = 192
"""A wider layer's weights leave a core's cache between two frames."""


def suits(lstm: nn.LSTM, x: Tensor) -> bool:
    is_narrow = lstm.hidden_size <= _WIDEST and lstm.hidden_size % _LANES == 0
    is_plain = x.is_cpu and lstm.weight_hh_l0.dtype == torch.float32 and not torch.compiler.is_compiling()
    return lstm.training and is_narrow and is_plain


def run(lstm: nn.LSTM, x: Tensor, reverse: bool) -> Tensor:
    """One layer with biases, over (batch, frames, inputs)."""
    weights: dict[str, Tensor] = dict(lstm.named_parameters())
    from_input = F.linear(x, weights["weight_ih_l0"]).float().contiguous()
    # The bias is the weight of one more state, which is always 1. That spares two passes over the gates.
    of_state = torch.column_stack([weights["weight_hh_l0"], weights["bias_ih_l0"] + weights["bias_hh_l0"]])
    return _Recurrence.apply(from_input, of_state, reverse)


class _Recurrence(torch.autograd.Function):
    """It overwrites its input with the gates, and then those with their gradient: they are its largest tensor."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, reverse: bool) -> Tensor:
        size = len(weight) // 4
        hidden, cells, earlier = (gates.new_empty(*gates.shape[:2], width) for width in (size, size, size + 1))
        _by_groups(_forward, [gates, hidden, cells, earlier], weight.T, reverse)
        ctx.save_for_backward(gates, cells, earlier, weight)
        ctx.reverse = reverse
        return hidden

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_hidden: Tensor) -> tuple[Tensor, Tensor, None]:
        gates, cells, earlier, weight = ctx.saved_tensors
        _by_groups(_backward, [gates, by_hidden.contiguous(), cells], weight[:, :-1], ctx.reverse)
        torch.autograd.graph.increment_version(gates)  # A second backward pass is then refused, and not wrong.
        return gates.detach(), gates.flatten(0, 1).T @ earlier.flatten(0, 1), None


def _by_groups(kernel: Any, sequences: list[Tensor], matrix: Tensor, reverse: bool) -> None:
    packed = matrix.detach().unflatten(1, (-1, _LANES)).transpose(0, 1).contiguous().numpy()
    arrays = [sequence.detach().numpy() for sequence in sequences]
    frames = np.arange(arrays[0].shape[1])[:: -1 if reverse else 1].copy()

    def take(first: int) -> None:
        kernel(*(array[first : first + _ROWS] for array in arrays), packed, frames)

    on_torch_threads(take, range(0, len(arrays[0]), _ROWS))


@instruction
def _multiply(typing_context: Any, inputs: Any, packed: Any, sums: Any) -> Any:
    """(_ROWS, inputs), times (outputs / _LANES, inputs, _LANES), into (_ROWS, outputs)."""
    return numba.void(inputs, packed, sums), lambda *arguments: _FloatProduct(*arguments).write()


class _FloatProduct(ProductCode):
    def write(self) -> None:
        builder = self.builder
        floats = ir.VectorType(ir.FloatType(), _LANES)
        tiles, steps, _ = cgutils.unpack_tuple(builder, self.packed.shape)
        totals = [cgutils.alloca_once(builder, floats) for _ in range(_ROWS)]
        with cgutils.for_range(builder, tiles) as tile:
            for total in totals:
                builder.store(floats(None), total)
            with cgutils.for_range(builder, steps) as step:
                weights = self._load(self.packed, floats, self._place(tile.index, steps, step.index))
                for row, total in enumerate(totals):
                    value = self._in_every_lane(self._place(row, steps, step.index), floats)
                    added = self._call(f"fmuladd.v{_LANES}f32", floats, value, weights, builder.load(total))
                    builder.store(added, total)
            for row, total in enumerate(totals):
                self._store(total, self._place(row, tiles, tile.index))


@compiled
def _forward(
    gates: np.ndarray,
    hidden: np.ndarray,
    cells: np.ndarray,
    earlier: np.ndarray,
    packed: np.ndarray,
    frames: np.ndarray,
) -> None:
    rows, _, size = hidden.shape
    states = np.zeros((_ROWS, size + 1), f32)
    states[:, size] = 1
    held = np.zeros((_ROWS, size), f32)
    sums = np.empty((_ROWS, 4 * size), f32)
    # tanh(x) is 2 sigmoid(2x) - 1, so one loop serves all four gates.
    slopes = np.ones(4 * size, f32)
    slopes[2 * size : 3 * size] = 2
    for frame in frames:
        _multiply(states, packed, sums)
        for row in range(rows):
            for i in range(4 * size):
                squashed = sigmoid(slopes[i] * (gates[row, frame, i] + sums[row, i]))
                gates[row, frame, i] = slopes[i] * (squashed - f32(1)) + f32(1)
            own = gates[row, frame]
            opened = own[:size]
            kept = own[size : 2 * size]
            offered = own[2 * size : 3 * size]
            shown = own[3 * size :]
            for i in range(size + 1):
                earlier[row, frame, i] = states[row, i]
            for i in range(size):
                held[row, i] = cells[row, frame, i] = kept[i] * held[row, i] + opened[i] * offered[i]
            for i in range(size):
                states[row, i] = hidden[row, frame, i] = shown[i] * tanh(held[row, i])


@compiled
def _backward(
    gates: np.ndarray, by_hidden: np.ndarray, cells: np.ndarray, packed: np.ndarray, frames: np.ndarray
) -> None:
    rows, _, size = cells.shape
    by_states = np.zeros((_ROWS, size), f32)
    by_cells = np.zeros((_ROWS, size), f32)
    by_gates = np.zeros((_ROWS, 4, size), f32)
    flat = by_gates.reshape(_ROWS, -1)
    no_cell = np.zeros(size, f32)
    one = f32(1)
    for step in range(len(frames) - 1, -1, -1):
        frame = frames[step]
        for row in range(rows):
            own = gates[row, frame]
            opened = own[:size]
            kept = own[size : 2 * size]
            offered = own[2 * size : 3 * size]
            shown = own[3 * size :]
            before = cells[row, frames[step - 1]] if step else no_cell
            for i in range(size):
                by_shown = (by_states[row, i] + by_hidden[row, frame, i]) * shown[i]
                squashed = tanh(cells[row, frame, i])
                by_gates[row, 3, i] = by_shown * squashed * (one - shown[i])
                by_cells[row, i] += by_shown * (one - squashed * squashed)
            for i in range(size):
                by_gates[row, 0, i] = by_cells[row, i] * offered[i] * opened[i] * (one - opened[i])
            for i in range(size):
                by_gates[row, 2, i] = by_cells[row, i] * opened[i] * (one - offered[i] * offered[i])
            for i in range(size):
                by_cells[row, i] *= kept[i]
                by_gates[row, 1, i] = by_cells[row, i] * before[i] * (one - kept[i])
            for i in range(4 * size):
                own[i] = flat[row, i]
        _multiply(flat, packed, by_states)
