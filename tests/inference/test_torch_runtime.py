"""A GPU's memory, stood in for by a network that refuses large batches."""

import numpy as np
import pytest
import torch

from pretend_gpu import GPU, pretend_gpu
from wavesmith.errors import WavesmithError
from wavesmith.inference.batches import run_pieces
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.tasks.basecaller.calling.runtimes import DecodingRuntime
from wavesmith.tasks.basecaller.decoders.decoder import Decoder

CPU = torch.device("cpu")


def limited_to(most_samples, failures, error=torch.OutOfMemoryError, message="CUDA out of memory"):
    def frames(waveforms, lengths):
        if waveforms.numel() > most_samples:
            failures.append(len(waveforms))
            raise error(message)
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


def test_a_library_that_cannot_allocate_counts_as_a_full_card_and_other_errors_do_not():
    batch = (np.ones((4, 40), np.float32), np.full(4, 40))
    runtime = TorchRuntime(limited_to(40, [], RuntimeError, "cuDNN error: CUDNN_STATUS_ALLOC_FAILED"), CPU)
    assert (runtime(*batch) == 2).all()
    with pytest.raises(RuntimeError, match="shapes"):
        TorchRuntime(limited_to(40, [], RuntimeError, "shapes differ"), CPU)(*batch)


@pytest.mark.parametrize("gigabytes", [2, 4, 8, 24])
def test_a_batch_of_wav2vec2_fits_the_card_at_the_first_try(gigabytes, monkeypatch):
    """It takes 10.5 GB for 400 s, and its weights and CUDA take 1 GB."""
    needs = []

    def network(waveforms, lengths):
        needs.append(10.5 * waveforms.numel() / (400 * 16000))
        return waveforms[:, :1]

    with pretend_gpu(monkeypatch, gigabytes):
        assert len(list(run_pieces(TorchRuntime(network, GPU), [np.zeros(80_000, np.float16)] * 80))) == 80
    assert gigabytes / 3 < max(needs) <= gigabytes - 1


def test_a_basecallers_batch_grows_with_the_card_and_shrinks_with_its_scores(monkeypatch):
    def chunks(gigabytes, state_length):
        pretend_gpu(monkeypatch, gigabytes)
        return DecodingRuntime(TorchRuntime(print, GPU), 5 * 4**state_length / 6).batch_chunks(10_000)

    assert 1 <= chunks(4, 5) < chunks(4, 4) < chunks(8, 4) < chunks(80, 4)


def test_chunks_that_are_decoded_on_the_card_are_halved_too():
    chunks = np.random.default_rng(0).standard_normal((5, 600), np.float32)
    decoder = Decoder.of({"head": {"kind": "crf", "state_length": 1}, "calling": {"decoder": "viterbi"}})
    failures = []
    frames = limited_to(1200, failures)
    runtime = DecodingRuntime(TorchRuntime(lambda *batch: frames(*batch).view(-1, 30, 20), CPU), 1)
    np.testing.assert_allclose(
        runtime.frames(chunks, decoder), decoder.frames(2 * chunks.reshape(5, 30, 20)), atol=1e-3
    )
    assert failures


@pytest.mark.gpu
def test_a_real_card_that_runs_out_of_memory_gets_smaller_batches():
    """Each row takes a fiftieth of the card, of which a tenth is allowed."""
    values_a_row = torch.cuda.get_device_properties(GPU).total_memory // 50 // 4

    def network(waveforms, lengths):
        return waveforms[:, :1].repeat(1, values_a_row)[:, -1:]

    waveforms = np.arange(32, dtype=np.float32)[:, None]
    torch.cuda.set_per_process_memory_fraction(0.1)
    try:
        np.testing.assert_array_equal(TorchRuntime(network, GPU)(waveforms, np.ones(32, int)), waveforms)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
        torch.cuda.empty_cache()
