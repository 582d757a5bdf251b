import math

import hypothesis
import librosa
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st

from wavesmith.nn.devices import pick_precision
from wavesmith.nn.encoders.ecapa import EcapaSettings
from wavesmith.nn.encoders.tdnn import TdnnSettings
from wavesmith.nn.frontends.mel import LogMel, MelSettings
from wavesmith.nn.layers import TdnnBlock, TimeConv
from wavesmith.nn.losses.aam_softmax import AamSoftmax
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.nn.pooling import AttentiveStatisticsPooling, statistics_pooling


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(("scale", "norm"), [("slaney", "slaney"), ("htk", None)])
def test_log_mel_matches_librosas_filters_on_torchs_stft(scale, norm):
    waveform = torch.randn(1, 8123)
    filters = librosa.filters.mel(sr=16000, n_fft=400, n_mels=80, fmin=50, htk=scale == "htk", norm=norm)
    spectrum = torch.stft(waveform[0], 400, 160, window=torch.hann_window(400), return_complex=True)
    expected = 10 * np.log10(filters @ spectrum.abs().square().numpy()).T
    features, _ = LogMel(MelSettings(scale=scale))(waveform)
    np.testing.assert_allclose(features[0], expected - expected.mean(0), atol=2e-3)


def test_the_front_end_ignores_level_and_autocast():
    front_end = LogMel(MelSettings(unit_level=True, subtract_mean=0))
    waveform = torch.randn(2, 4000)
    with torch.autocast("cpu", torch.bfloat16):
        quiet, _ = front_end(0.003 * waveform + 0.01)
    torch.testing.assert_close(quiet, front_end(waveform)[0], atol=1e-2, rtol=0)


@pytest.mark.parametrize(("channels", "parameters"), [(1024, 20_767_552), (512, 6_194_048)])
def test_ecapa_has_the_published_size(channels, parameters):
    network = ClipNetwork(ClipNetworkSettings(encoder=EcapaSettings(channels=channels)))
    assert sum(p.numel() for p in network.parameters()) == parameters


@pytest.mark.parametrize("reflect", [True, False])
@given(width=st.sampled_from([1, 3, 5]), dilation=st.integers(1, 3), stride=st.integers(1, 3), spare=st.integers(1, 12))
@example(width=5, dilation=3, stride=1, spare=1)  # the two reflections overlap
def test_a_unit_matches_torchs_own_layers(width, dilation, stride, spare, reflect):
    stride = stride if width > 1 else 1
    reach = dilation * (width // 2)
    unit = TdnnBlock(TimeConv(4, 6, width, dilation=dilation, stride=stride, reflect=reflect)).double()
    x = torch.randn(3, reach + spare, 4, dtype=torch.float64, requires_grad=True)
    norm = torch.nn.BatchNorm1d(6).double()
    padded = F.pad(x.mT, (reach, reach), "reflect" if reflect else "constant")
    expected = norm(F.conv1d(padded, unit.conv.weight, unit.conv.bias, stride, 0, dilation).relu()).mT
    actual = unit(x)
    direction = torch.randn_like(expected)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(unit.norm.running_var, norm.running_var)
    inputs = (x, unit.conv.weight, unit.conv.bias)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, direction) for y in (actual, expected)))


@pytest.mark.parametrize("frames", [9, 40_000])  # the long clips are pooled in two runs
def test_attentive_pooling_matches_the_papers_formula(frames):
    pool = AttentiveStatisticsPooling(6, 4).double().eval()
    x = torch.randn(3, frames, 6, dtype=torch.float64, requires_grad=True)
    context = torch.cat([x, *(s.expand_as(x) for s in (x.mean(1, True), x.std(1, correction=0, keepdim=True)))], 2)
    weights = pool.score(pool.norm(pool.project(context).relu()).tanh()).softmax(1)
    mean = (weights * x).sum(1)
    expected = torch.cat([mean, ((weights * x**2).sum(1) - mean**2).sqrt()], 1)
    actual = pool(x, None)
    direction = torch.randn_like(expected)
    inputs = (x, *pool.parameters())
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, direction) for y in (actual, expected)))


def test_a_constant_channel_has_a_finite_gradient():
    x = torch.ones(2, 5, 3, requires_grad=True)
    statistics_pooling(x, None, 1e-12).sum().backward()
    torch.testing.assert_close(x.grad, torch.full_like(x, 0.2))


@pytest.mark.parametrize(
    "encoder",
    [EcapaSettings(channels=32), *(TdnnSettings(channels=16, blocks=3, pooled=24, patterns=n) for n in (0, 4))],
)
@pytest.mark.parametrize("unit_level", [True, False])
@hypothesis.settings(max_examples=10)
@given(lengths=st.lists(st.integers(1600, 6000), min_size=2, max_size=4))
def test_a_clip_is_the_same_alone_and_in_a_batch(encoder, unit_level, lengths):
    network = ClipNetwork(ClipNetworkSettings(features=MelSettings(unit_level=unit_level), encoder=encoder))
    network.embed(torch.randn(4, 4000))  # moves batch-norm away from the identity
    network.eval()
    waveforms = torch.randn(len(lengths), max(lengths))  # the padding is noise, not zeros
    together = network.embed(waveforms, torch.tensor(lengths))
    for row, length, output in zip(waveforms, lengths, together, strict=True):
        torch.testing.assert_close(network.embed(row[None, :length])[0], output, atol=1e-4, rtol=1e-4)


def test_the_margin_loss_matches_angles_worked_out_one_by_one():
    head = AamSoftmax(5, 4, scale=30).double()
    labels = torch.tensor([0, 1, 2])
    embeddings = torch.randn(3, 5, dtype=torch.float64)
    embeddings[2] = 0.01 * embeddings[2] - head.weight[2].detach()  # past pi - margin
    losses = []
    for embedding, label in zip(embeddings, labels, strict=True):
        angles = [math.acos(F.cosine_similarity(embedding, row, 0)) for row in head.weight.detach()]
        logits = [math.cos(angle) for angle in angles]
        own = angles[label]
        logits[label] = math.cos(own + 0.3) if own < math.pi - 0.3 else math.cos(own) - 0.3 * math.sin(0.3)
        losses.append(math.log(sum(math.exp(30 * logit) for logit in logits)) - 30 * logits[label])
    assert head(embeddings, labels, 0.3)["loss"].item() == pytest.approx(np.mean(losses))
    assert torch.autograd.gradcheck(lambda e: head(e, labels, 0.3)["loss"], embeddings.requires_grad_())


def test_pooling_gradients_pass_gradcheck_with_padding():
    x = torch.randn(2, 6, 3, dtype=torch.float64, requires_grad=True)
    pool = AttentiveStatisticsPooling(3, 4).double().eval()
    lengths = torch.tensor([6, 4])
    mask = (torch.arange(6) < lengths[:, None])[:, :, None]
    assert torch.autograd.gradcheck(lambda x: (statistics_pooling(x, mask, 1e-12), pool(x, lengths)), x)


@pytest.mark.parametrize(
    ("name", "features", "precision"),
    [
        ("Intel Xeon", ["avx512_bf16"], torch.float32),
        ("Intel Xeon", ["avx512_bf16", "amx_bf16"], torch.bfloat16),
        ("AMD EPYC", ["avx512_bf16"], torch.bfloat16),
        ("Apple M2", [], torch.float32),
    ],
)
def test_bfloat16_is_chosen_only_where_it_is_faster(monkeypatch, name, features, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": name} | dict.fromkeys(features, True))
    for kernels, expected in (("AVX512", precision), ("AVX2", torch.float32)):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda kernels=kernels: kernels)
        assert pick_precision("auto", torch.device("cpu")) == expected
