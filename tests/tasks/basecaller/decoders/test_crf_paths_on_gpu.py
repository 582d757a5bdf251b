"""The decoder for whole batches, against the compiled one that test_crf.py checks by enumeration."""

import numpy as np
import pytest
import torch

from wavesmith.tasks.basecaller.decoders import crf_paths, crf_paths_on_gpu

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("as_dorado", [False, True])
@pytest.mark.parametrize("method", crf_paths_on_gpu.METHODS)
def test_a_batch_gets_the_bases_and_confidence_of_its_chunks(method, as_dorado, device):
    for state_length in (1, 2, 3):
        scores = np.random.default_rng(state_length).normal(0, 3, (3, 40, 5 * 4**state_length)).astype(np.float32)
        expected = [crf_paths.decode(chunk, method, as_dorado) for chunk in scores]
        decoded = crf_paths_on_gpu.decode(torch.from_numpy(scores).to(device), method, as_dorado)
        np.testing.assert_allclose(decoded.cpu(), expected, atol=1e-3)
