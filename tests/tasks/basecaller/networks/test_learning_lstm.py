"""The LSTM that trains on a CPU, against torch's own."""

import pytest
import torch
from torch import nn

from wavesmith.tasks.basecaller.networks import learning_lstm
from wavesmith.tasks.basecaller.torch_threads import on_torch_threads


def by_torch(lstm, x, reverse):
    return lstm(x.flip(1))[0].flip(1) if reverse else lstm(x)[0]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("chunks", "frames", "size", "spread"), [(1, 1, 16, 1), (7, 23, 48, 1), (4, 9, 32, 100)])
def test_states_and_gradients_are_torchs(chunks, frames, size, spread, reverse):
    torch.manual_seed(0)
    lstm = nn.LSTM(10, size, batch_first=True)
    x = (spread * torch.randn(chunks, frames, 10)).requires_grad_()
    by_states = torch.randn(chunks, frames, size)
    results = []
    for run in (learning_lstm.run, by_torch):
        states = run(lstm, x, reverse)
        results.append([states, *torch.autograd.grad(states, [x, *lstm.parameters()], by_states)])
    for ours, torchs in zip(*results, strict=True):
        torch.testing.assert_close(ours, torchs, rtol=0, atol=3e-4 * max(1, torchs.abs().max().item()))


def test_it_trains_in_bfloat16():
    torch.manual_seed(0)
    lstm = nn.LSTM(16, 16, batch_first=True)
    x = torch.randn(3, 20, 16)
    with torch.autocast("cpu", torch.bfloat16):
        states = learning_lstm.run(lstm, x, False)
    ours, torchs = (torch.autograd.grad(y.sum(), lstm.weight_ih_l0)[0] for y in (states, lstm(x)[0]))
    assert (ours - torchs).norm() < 0.02 * torchs.norm()


def test_a_second_backward_pass_is_refused():
    total = learning_lstm.run(nn.LSTM(4, 16, batch_first=True), torch.ones(2, 3, 4), False).sum()
    total.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()


def test_work_on_torchs_threads_keeps_its_order_and_its_errors():
    assert on_torch_threads(lambda number: number**2, range(50)) == [number**2 for number in range(50)]
    with pytest.raises(IndexError):
        on_torch_threads([1, 2].__getitem__, range(5))
