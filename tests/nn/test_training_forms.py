"""The forms that convolutions take for training on a CPU, against torch's own in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from wavesmith.nn import winograd
from wavesmith.nn.encoders.tdnn import Conv2dSubsampling
from wavesmith.nn.layers import TimeConv


def assert_same_with_gradients(found, expected, inputs):
    by_output = torch.randn_like(found)
    ours = (found, *torch.autograd.grad(found, inputs, by_output))
    theirs = (expected.float(), *torch.autograd.grad(expected, inputs, by_output.double()))
    for own, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(own, other, rtol=0, atol=2e-5 * other.abs().max().item())


@pytest.mark.parametrize("seed", range(24))
def test_winograd_is_a_convolution_at_any_length_and_dilation(seed):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    clips, frames, dilation, inputs, outputs = map(int, random.integers(1, [5, 2 + 2 * seed, 10, 6, 6]))
    x = torch.randn(clips, inputs, frames, requires_grad=True)
    weight = torch.randn(outputs, inputs, 3, requires_grad=True)
    bias = torch.randn(outputs, requires_grad=True)
    expected = F.conv1d(x.double(), weight.double(), bias.double(), padding=dilation, dilation=dilation).mT
    assert_same_with_gradients(winograd.convolve(x.mT, weight, bias, dilation), expected, (x, weight, bias))


def test_a_wide_layer_trains_through_winograd_and_its_padding_stays_out():
    torch.manual_seed(0)
    layer = TimeConv(64, 72, 3, dilation=2, bias=False)
    x = torch.randn(2, 20, 64, requires_grad=True)
    lengths = torch.tensor([20, 13])
    assert winograd.suits(x, layer.weight)
    alone = F.conv1d(x[1:, :13].mT.double(), layer.weight.double(), padding=2, dilation=2).mT
    assert_same_with_gradients(layer(x, lengths)[1:, :13], alone, (x, layer.weight))


@pytest.mark.parametrize("bands", [9, 10, 12, 40])
def test_subsampling_over_pairs_of_bands_is_the_strided_convolution(bands):
    torch.manual_seed(bands)
    layers = Conv2dSubsampling(bands, 8, 2)
    x = torch.randn(3, 11, bands, requires_grad=True)
    planes = x.double()[:, None]
    for conv in (layers.first, layers.second):
        planes = F.conv2d(planes, conv.weight.double(), None, conv.stride, conv.padding)
        planes = F.batch_norm(planes, None, None, training=True).relu()
    expected = planes.permute(0, 2, 3, 1).flatten(2)
    assert_same_with_gradients(layers(x, None), expected, (x, layers.first.weight, layers.second.weight))
