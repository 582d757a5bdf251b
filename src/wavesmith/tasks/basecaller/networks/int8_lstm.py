"""An LSTM in eight bits on a CPU. A chunk's result does not depend on its batch."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.tasks.basecaller.kernels import compiled, f32, in_parallel, sigmoid, tanh
from wavesmith.tasks.basecaller.networks.int8_instructions import ROWS, multiply
from wavesmith.tasks.basecaller.networks.int8_product import ZERO, Int8Matrix, quantised, to_bytes
from wavesmith.tasks.basecaller.networks.serial import DirectedLstm


class Int8Lstm(nn.Module):
    """Its inputs must lie within ±1."""

    def __init__(self, layer: DirectedLstm) -> None:
        super().__init__()
        weights = {name: value.numpy() for name, value in layer.lstm.state_dict().items()}
        self.size = layer.lstm.hidden_size
        self.reverse = layer.reverse
        self.of_input = quantised(weights["weight_ih_l0"])
        self.of_state = quantised(weights["weight_hh_l0"])
        self.bias = np.zeros(4 * self.size, f32) + weights.get("bias_ih_l0", 0) + weights.get("bias_hh_l0", 0)

    def forward(self, x: Tensor) -> Tensor:
        return by_groups(_lstm, x, self.size, self.of_input, self.of_state, self.bias, self.reverse)


def by_groups(kernel: Callable[..., None], x: Tensor, outputs: int, *weights: object) -> Tensor:
    """Each thread takes ROWS chunks through all their frames."""
    spare = -len(x) % ROWS
    padded = F.pad(x, (0, 0, 0, 0, 0, spare)) if spare else x.contiguous()
    out = torch.empty(*padded.shape[:2], outputs)
    groups = [(a.numpy(), b.numpy()) for a, b in zip(padded.split(ROWS), out.split(ROWS), strict=True)]
    in_parallel(lambda group: kernel(*group, *weights), groups, torch.get_num_threads())
    return out[: len(x)]


@compiled
def _lstm(
    x: np.ndarray, out: np.ndarray, of_input: Int8Matrix, of_state: Int8Matrix, bias: np.ndarray, reverse: bool
) -> None:
    _, frames, size = out.shape
    inputs = np.empty((ROWS, x.shape[2]), np.uint8)
    states = np.full((ROWS, size), ZERO, np.uint8)
    cells = np.zeros((ROWS, size), f32)
    from_input = np.empty((ROWS, 4 * size), np.int32)
    from_state = np.empty((ROWS, 4 * size), np.int32)
    gates = np.empty((4, size), f32)
    flat = gates.reshape(-1)
    input_scales = of_input.scales
    state_scales = of_state.scales
    for step in range(frames):
        frame = frames - 1 - step if reverse else step
        for row in range(ROWS):
            to_bytes(x[row, frame], inputs[row])
        multiply(inputs, of_input.packed, from_input)
        multiply(states, of_state.packed, from_state)
        for row in range(ROWS):
            cell = cells[row]
            hidden = out[row, frame]
            for i in range(4 * size):
                flat[i] = (
                    bias[i] + f32(from_input[row, i]) * input_scales[i] + f32(from_state[row, i]) * state_scales[i]
                )
            for i in range(size):
                cell[i] = sigmoid(gates[1, i]) * cell[i] + sigmoid(gates[0, i]) * tanh(gates[2, i])
            for i in range(size):
                hidden[i] = sigmoid(gates[3, i]) * tanh(cell[i])
            to_bytes(hidden, states[row])
