"""The CRF's three versions, CTC decoding and local alignment, against enumeration."""

import itertools
import math
import os
import subprocess
import sys
import types
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import plain_crf
from wavesmith.tasks.basecaller.crf import cpu, gpu
from wavesmith.tasks.basecaller.decoders import crf_paths, ctc_paths
from wavesmith.tasks.basecaller.decoders.decoder import Decoder
from wavesmith.tasks.basecaller.networks.crf_head import crf_losses
from wavesmith.tasks.basecaller.networks.ctc_head import CtcSettings
from wavesmith.tasks.basecaller.sequences.local_alignment import accuracy, align

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def all_paths(scores, size):
    """(score, bases with the first state's, edges) for every path, built from k-mers as tuples."""
    states = 4**size
    number = lambda kmer: int("".join(map(str, kmer)), 4)  # noqa: E731
    for first in itertools.product(range(4), repeat=size):
        for steps in itertools.product([None, 0, 1, 2, 3], repeat=len(scores)):
            bases = first
            edges = []
            for step in steps:
                edge, bases = (0, bases) if step is None else (1 + bases[-size], (*bases, step))
                edges.append(edge * states + number(bases[-size:]))
            yield sum(scores[frame].ravel()[edge] for frame, edge in enumerate(edges)), bases, edges


def problem(seed, batch, frames, size, spread=2.0):
    torch.manual_seed(seed)
    lengths = torch.randint(size, frames + size + 1, (batch,))
    labels = torch.randint(1, 5, (batch, int(lengths.max()))) * (torch.arange(int(lengths.max())) < lengths[:, None])
    return spread * torch.randn(batch, frames, 5, 4**size, dtype=torch.float64), labels, lengths


@pytest.mark.parametrize("penalty", [-1.0, 0.0, 0.35, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_a_stay_penalty_is_taken_from_each_path_once_for_each_stay(seed, penalty):
    scores = problem(seed, 1, 4, 1, spread=1.0)[0].numpy()
    by_edge = np.zeros((4, 5 * 4))
    for score, bases, edges in all_paths(scores[0], 1):
        stays = 4 - (len(bases) - 1)
        by_edge[range(4), edges] += math.exp(score - penalty * stays)
    likeliest = by_edge.argmax(1)
    (frames,) = Decoder(1, "greedy", stay_penalty=penalty).frames(scores.reshape(1, 4, -1))
    assert frames[:, 0].tolist() == ((likeliest >= 4) * (likeliest % 4 + 1)).tolist()


@pytest.mark.parametrize(("seed", "size"), [(0, 1), (1, 2), (2, 2)])
def test_the_plain_version_and_the_beam_match_enumeration(seed, size):
    scores, labels, lengths = problem(seed, 1, 4, size)
    paths = list(all_paths(scores[0].numpy(), size))
    total = sum(math.exp(score) for score, *_ in paths)
    by_bases = defaultdict(float)
    by_edge = np.zeros((4, 5 * 4**size))
    for score, bases, edges in paths:
        by_bases[bases] += math.exp(score) / total
        by_edge[range(4), edges] += math.exp(score) / total
    assert plain_crf.losses(scores, labels, lengths).item() == pytest.approx(
        -math.log(by_bases[tuple((labels[0] - 1).tolist())])
    )
    np.testing.assert_allclose(plain_crf.posteriors(scores)[0].flatten(1), by_edge, atol=1e-12)
    assert plain_crf.viterbi(scores)[0].tolist() == max(paths)[2]
    found = crf_paths.beam(plain_crf.posteriors(scores)[0].float().numpy()).tolist()
    assert next(bases for _, bases, edges in paths if edges == found) == max(by_bases, key=by_bases.get)


def test_gradcheck():
    scores, labels, lengths = problem(0, 2, 4, 1)
    assert torch.autograd.gradcheck(lambda s: plain_crf.losses(s, labels, lengths), scores.requires_grad_())
    assert torch.autograd.gradcheck(lambda s: crf_losses(s, labels, lengths), scores, eps=1e-2, atol=5e-3)


@pytest.mark.parametrize("device", DEVICES)
@given(seed=st.integers(0, 999), frames=st.integers(1, 60), size=st.integers(1, 4), spread=st.sampled_from([0.1, 2, 5]))
def test_the_fast_versions_match_the_plain_one(device, seed, frames, size, spread):
    scores, labels, lengths = problem(seed, 3, frames, size, spread)
    expected = plain_crf.losses(scores.requires_grad_(), labels, lengths)
    wanted = (expected.detach().float(), torch.autograd.grad(expected.sum(), scores)[0].float())
    arguments = (scores.detach().float().to(device).requires_grad_(), labels.to(device), lengths.to(device))
    losses = crf_losses(*arguments)
    for actual in ((losses, *torch.autograd.grad(losses.sum(), arguments[0])), gpu.losses_and_gradient(*arguments)):
        torch.testing.assert_close([value.detach().cpu() for value in actual], list(wanted), atol=2e-3, rtol=1e-4)

    posteriors = plain_crf.posteriors(scores)
    single = arguments[0].detach()

    edges = np.empty((frames, 5, 4**size), np.float32)
    cpu.posteriors(single[0].cpu().numpy(), edges)
    np.testing.assert_allclose(edges, posteriors[0], atol=1e-3)
    assert (
        crf_paths.viterbi(edges).tolist()
        == plain_crf.viterbi((torch.from_numpy(edges).double() + 1e-8).log()[None])[0].tolist()
    )


def test_a_long_chunk_with_an_unlikely_label_does_not_underflow():
    scores, labels, _ = problem(0, 1, 2000, 2, spread=1.0)
    scores[:, :, 0] = 5
    labels = torch.randint(1, 5, (1, 1500))
    lengths = torch.tensor([1500])
    expected, actual = (
        function(scores.requires_grad_(), labels, lengths) for function in (plain_crf.losses, crf_losses)
    )
    assert actual.item() == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(*(torch.autograd.grad(v, scores)[0] for v in (actual, expected)), atol=1e-2, rtol=0)


def test_a_score_that_is_not_a_number_shows_in_the_loss():
    scores, labels, lengths = problem(0, 1, 9, 2)
    scores[0, 3, 2, 1] = torch.nan
    assert crf_losses(scores, labels, lengths).isnan()


INTERPRETED = """
import torch
from wavesmith.tasks.basecaller.crf import gpu
from wavesmith.tasks.basecaller.crf import lattice
from wavesmith.tasks.basecaller.crf import triton_scan
torch.manual_seed(0)
ring = torch.stack([torch.arange(7), torch.arange(7).roll(1)])
for origins in (lattice.sources(16, "cpu"), ring):
    scores = torch.randn(2, 6, *origins.shape)
    start = torch.randn(2, origins.shape[1])
    start[:, 2:5] = lattice.IMPOSSIBLE
    torch.testing.assert_close(triton_scan.scan(scores, origins, start), gpu.scan(scores, origins, start))
"""


def test_the_gpu_kernel_in_tritons_interpreter():
    pytest.importorskip("triton", reason="needs Triton, which comes with a CUDA torch")
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    result = subprocess.run([sys.executable, "-c", INTERPRETED], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("edges", "block"), [(5, 64), (5, 1024), (2, 512)])
def test_the_gpu_kernel_compiles_for_a_real_gpu(edges, block):
    triton = pytest.importorskip("triton", reason="needs Triton, which comes with a CUDA torch")
    from triton.backends.compiler import GPUTarget

    from wavesmith.tasks.basecaller.crf import triton_scan

    pointers = {"scores": "*fp32", "origins": "*i32", "out": "*fp32"}
    signature = pointers | {"frames": "i32", "states": "i32", "EDGES": "constexpr", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(triton_scan._scan, signature, {"EDGES": edges, "BLOCK": block})
    assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]


def test_triton_without_a_compiler_is_passed_over(monkeypatch, capsys):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(gpu, "find_spec", lambda name: True)
    monkeypatch.setattr(
        "wavesmith.tasks.basecaller.crf.triton_scan", types.SimpleNamespace(scan=no_compiler), raising=False
    )
    assert not gpu._triton_works.__wrapped__(torch.device("cpu"))
    assert "C compiler" in capsys.readouterr().err


@given(seed=st.integers(0, 999))
def test_ctc_decoding_matches_enumeration(seed):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(5), 4)
    sums = defaultdict(float)
    collapse = lambda path: tuple(base for base, _ in itertools.groupby(path) if base)  # noqa: E731
    for path in itertools.product(range(5), repeat=4):
        sums[collapse(path)] += probabilities[range(4), path].prod()
    assert tuple(base for base in ctc_paths.beam(probabilities, 400, 0.0) if base) == max(sums, key=sums.get)
    greedy = ctc_paths.decode(np.log(probabilities), "greedy")[:, 0]
    assert tuple(greedy[greedy > 0]) == collapse(probabilities.argmax(1))


def test_ctc_counts_labels_that_cannot_fit():
    head = CtcSettings().build(3)
    labels = torch.tensor([[1, 1, 1, 0], [1, 2, 3, 4]])
    outputs = head.loss(head(torch.randn(2, 4, 3)), labels, torch.tensor([3, 4]))
    assert outputs["labels_too_long"] == 0.5 and outputs["loss"] > outputs["ctc_loss"] > 0


BASES = st.lists(st.integers(1, 4), max_size=25)


@given(call=BASES, label=BASES)
def test_local_alignment_matches_a_search_over_gap_lengths(call, label):
    @cache
    def best(i, j):
        if not i or not j:
            return 0
        gaps = [best(i - n, j) - 4 - 4 * n for n in range(1, i + 1)] + [
            best(i, j - n) - 4 - 4 * n for n in range(1, j + 1)
        ]
        return max(0, best(i - 1, j - 1) + (5 if call[i - 1] == label[j - 1] else -4), *gaps)

    expected = max(best(i, j) for i in range(len(call) + 1) for j in range(len(label) + 1))
    assert align(np.array(call, np.uint8), np.array(label, np.uint8))[0] == expected


def test_accuracy_counts_every_kind_of_error_and_needs_half_the_label():
    label = np.tile([1, 2, 3, 4, 2, 1, 4, 3, 1, 3], 6)
    call = np.insert(np.delete(label, [20, 21]), 38, 4)
    call[10] = 4
    share, wrong = accuracy(call, label)
    assert share == 57 / 61 and wrong.sum() == 3 and wrong[10]
    assert accuracy(label[:29], label)[0] == 0


def test_the_slow_scan_without_triton_is_warned_of(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "find_spec", lambda name: None)
    assert not gpu._triton_works.__wrapped__(torch.device("cpu"))
    assert "Triton is not installed" in capsys.readouterr().err
