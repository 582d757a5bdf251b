"""Eight-bit layers, against numpy's integers and torch's floats."""

import numpy as np
import pytest
import torch

from wavesmith.tasks.basecaller.kernels import compiled
from wavesmith.tasks.basecaller.networks.crf_head import CrfSettings
from wavesmith.tasks.basecaller.networks.int8_head import Int8CrfHead
from wavesmith.tasks.basecaller.networks.int8_instructions import ROWS, instruction_sets, multiply
from wavesmith.tasks.basecaller.networks.int8_lstm import Int8Lstm
from wavesmith.tasks.basecaller.networks.int8_product import ZERO, packed, rounded
from wavesmith.tasks.basecaller.networks.serial import Lstm

pytestmark = pytest.mark.skipif(not instruction_sets(), reason="needs a processor with AVX2")


@compiled
def product(inputs, weights, sums):
    multiply(inputs, weights, sums)


@pytest.mark.parametrize("instructions", ["avx2", "avx512vnni"])
def test_products_are_exact_even_on_the_inputs_that_would_saturate(instructions):
    if instructions not in instruction_sets():
        pytest.skip(f"needs a processor with {instructions}")
    random = np.random.default_rng(0)
    normal = random.normal(size=(16, 48))
    # Equal sizes strain the 16-bit sums, and a lone pair the instruction that adds two products.
    pairs = np.repeat(np.eye(24), 2, 1)[:8]
    hard = [np.ones((1, 48)), -np.ones((1, 48)), np.zeros((1, 48)), np.eye(48)[:13], pairs, -pairs, np.sign(normal)]
    weights = np.concatenate([normal, *hard])
    integers, steps = rounded(weights)
    assert (np.abs(integers * steps[:, None] - weights) <= 0.5001 * steps[:, None]).all()
    signs = np.sign(integers).astype(int)
    inputs = np.concatenate([127 * signs, -127 * signs, random.integers(-127, 128, (64, 48))])
    sums = np.empty((ROWS, len(weights)), np.int32)
    for rows in inputs.reshape(-1, ROWS, 48):
        product((rows + ZERO).astype(np.uint8), packed(integers, instructions), sums)
        np.testing.assert_array_equal(sums, rows @ integers.T.astype(int))


@pytest.mark.parametrize("reverse", [False, True])
@torch.no_grad()
def test_an_lstm_follows_torch_whatever_its_batch(reverse):
    torch.manual_seed(0)
    layer = Lstm(size=32, reverse=reverse).build(16)
    layer.lstm.bias_hh_l0.normal_()
    layer.lstm.bias_ih_l0[::7] = 100 * torch.randn(19)  # gates far into saturation
    x = (3 * torch.randn(ROWS + 3, 60, 16)).clamp(-1, 1)
    outputs = Int8Lstm(layer)(x)
    assert (outputs - layer(x)).std() < 0.02 * layer(x).std()
    assert torch.equal(Int8Lstm(layer)(x[-2:]), outputs[-2:])


@pytest.mark.parametrize(
    "settings",
    [{}, {"blank_score": 2, "clamp": (-0.5, 0.7), "bias": False}, {"blank_score": 1, "tanh": True, "scale": 2}],
)
@torch.no_grad()
def test_a_head_follows_torch(settings):
    torch.manual_seed(0)
    head = CrfSettings(state_length=3, **settings).build(32)
    x = torch.randn(3, 20, 32).tanh()
    torch.testing.assert_close(Int8CrfHead(head)(x), head(x), atol=0.04, rtol=0)
