"""A GPU's memory, stood in for by a network that refuses large batches."""

import numpy as np
import pytest
import torch

from wavesmith.errors import WavesmithError
from wavesmith.inference.torch_runtime import TorchRuntime

CPU = torch.device("cpu")


def limited_to(most_samples, failures):
    def frames(waveforms, lengths):
        if waveforms.numel() > most_samples:
            failures.append(len(waveforms))
            raise torch.OutOfMemoryError("CUDA out of memory")
        longest = waveforms.shape[1] if lengths is None else lengths.max()
        return 2 * waveforms[:, :longest, None]

    return frames


@pytest.mark.parametrize("seed", range(5))
def test_a_batch_that_does_not_fit_is_halved_and_not_tried_again(seed):
    random = np.random.default_rng(seed)
    lengths = np.append(40, random.integers(1, 41, random.integers(8, 30)))
    waveforms = random.standard_normal((len(lengths), 40), np.float32) * (np.arange(40) < lengths[:, None])
    failures = []
    runtime = TorchRuntime(limited_to(random.integers(40, 200), failures), CPU)
    np.testing.assert_array_equal(runtime(waveforms, lengths), 2 * waveforms[:, :, None])
    assert failures
    failures.clear()
    np.testing.assert_array_equal(runtime(waveforms, lengths), 2 * waveforms[:, :, None])
    assert not failures


def test_one_window_that_does_not_fit_is_explained():
    with pytest.raises(WavesmithError, match="too little free memory"):
        TorchRuntime(limited_to(39, []), CPU)(np.zeros((4, 40), np.float32), np.full(4, 40))
