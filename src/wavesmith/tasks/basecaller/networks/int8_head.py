"""CrfHead in eight bits on a CPU. Its scores are so many that each is written only once."""

import numpy as np
from torch import Tensor, nn

from wavesmith.tasks.basecaller.kernels import compiled, f32, tanh
from wavesmith.tasks.basecaller.networks.crf_head import CrfHead
from wavesmith.tasks.basecaller.networks.int8_instructions import ROWS, multiply
from wavesmith.tasks.basecaller.networks.int8_lstm import by_groups
from wavesmith.tasks.basecaller.networks.int8_product import Int8Matrix, quantised, to_bytes


class Int8CrfHead(nn.Module):
    """Its inputs must lie within ±1."""

    def __init__(self, head: CrfHead) -> None:
        super().__init__()
        weights = {name: value.numpy() for name, value in head.linear.state_dict().items()}
        self.settings = head.settings
        self.outputs = 5 * head.states
        self.matrix = quantised(weights["weight"].squeeze(2))
        self.bias = np.zeros(head.linear.out_channels, f32) + weights.get("bias", 0)

    def forward(self, x: Tensor) -> Tensor:
        settings = self.settings
        numbers = (settings.scale, *(settings.clamp or (-np.inf, np.inf)), settings.blank_score or 0)
        return by_groups(_scores, x, self.outputs, self.matrix, self.bias, settings.tanh, *map(f32, numbers))


@compiled
def _scores(
    x: np.ndarray,
    out: np.ndarray,
    matrix: Int8Matrix,
    bias: np.ndarray,
    has_tanh: bool,
    scale: np.float32,
    low: np.float32,
    high: np.float32,
    blank: np.float32,
) -> None:
    size = len(bias)
    blanks = out.shape[2] - size
    inputs = np.empty((ROWS, x.shape[2]), np.uint8)
    sums = np.empty((ROWS, size), np.int32)
    scales = matrix.scales
    for frame in range(out.shape[1]):
        for row in range(ROWS):
            to_bytes(x[row, frame], inputs[row])
        multiply(inputs, matrix.packed, sums)
        for row in range(ROWS):
            out[row, frame, :blanks] = blank
            scores = out[row, frame, blanks:]
            for i in range(size):
                score = bias[i] + f32(sums[row, i]) * scales[i]
                score = scale * (tanh(score) if has_tanh else score)
                scores[i] = low if score < low else high if score > high else score
