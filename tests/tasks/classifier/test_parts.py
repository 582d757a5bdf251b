import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special, stats
from sklearn import linear_model, metrics, pipeline, preprocessing
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from wavesmith.augment.spectral import retime, shift_bands
from wavesmith.engine.recipe import BatchKey
from wavesmith.metrics.calibration import fit_blend
from wavesmith.metrics.classification import classification_metrics
from wavesmith.metrics.intervals import share_interval
from wavesmith.nn.encoders.deepspeech2 import ConvStage, DeepSpeech2Settings, RecurrentLayer
from wavesmith.nn.frontends.spectrogram import LogSpectrogram, SpectrogramSettings
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.tasks.classifier.spectrum import SpectrumModel
from wavesmith.tasks.common.samplers import BatchSettings, Sampler


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_the_spectrogram_matches_scipy():
    waveform = torch.randn(1, 3200)
    transform = signal.ShortTimeFFT(signal.windows.hamming(320), hop=160, fs=16000)
    expected = np.log1p(abs(transform.stft(waveform[0].numpy(), padding="even"))).T
    features, _ = LogSpectrogram(SpectrogramSettings())(waveform)
    np.testing.assert_allclose(features[0], (expected - expected.mean()) / expected.std(), atol=1e-4)


def test_deepspeech2_has_the_published_size():
    settings = DeepSpeech2Settings()
    with torch.device("meta"):
        parts = torch.nn.ModuleList([settings.build(161), settings.build_readout().projection])
    assert sum(p.numel() for p in parts.parameters()) + 2 * 1024 == 86_590_752


def test_the_first_stage_is_a_plain_convolution():
    stage = ConvStage(1, 3, (41, 11), 2, norm=False)
    x = torch.randn(2, 1, 161, 23)
    torch.testing.assert_close(stage(x, None)[0], stage.conv(x).clamp(0, 20), atol=1e-5, rtol=0)


@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn"])
def test_a_layer_equals_torchs_packed_bidirectional_one(cell):
    layer = RecurrentLayer(3, DeepSpeech2Settings(cell=cell, hidden=4), norm=False)
    peer = type(layer.forwards)(3, 4, batch_first=True, bidirectional=True)
    backwards = {f"{name}_reverse": weight for name, weight in layer.backwards.state_dict().items()}
    peer.load_state_dict(layer.forwards.state_dict() | backwards)
    x = torch.randn(2, 7, 3)
    lengths = torch.tensor([7, 4])
    expected = pad_packed_sequence(peer(pack_padded_sequence(x, lengths, batch_first=True))[0], batch_first=True)[0]
    torch.testing.assert_close(layer(x, lengths)[1, :4], sum(expected.chunk(2, dim=2))[1, :4])


@pytest.mark.parametrize("bidirectional", [True, False])
@pytest.mark.parametrize("readout", ["mean", "last"])
def test_deepspeech2_is_the_same_alone_and_in_a_batch(bidirectional, readout):
    settings = DeepSpeech2Settings(conv_channels=2, hidden=8, layers=2, bidirectional=bidirectional, readout=readout)
    network = ClipNetwork(ClipNetworkSettings(features=SpectrogramSettings(), encoder=settings))
    lengths = [6000, 1700, 3361]
    network.embed(torch.randn(4, 4000))
    network.eval()
    waveforms = torch.randn(3, 6000)
    together = network.embed(waveforms, torch.tensor(lengths))
    for row, length, output in zip(waveforms, lengths, together, strict=True):
        torch.testing.assert_close(network.embed(row[None, :length])[0], output, atol=1e-5, rtol=1e-4)


def test_tempo_is_interpolation_and_warps_stay_near():
    features = torch.randn(2, 30, 5)
    faster, frames = retime(features, torch.tensor([30, 15]), (1.5, 1.5), 0)
    assert frames.tolist() == [20, 10]
    torch.testing.assert_close(
        faster[1:, :10], F.interpolate(features[1:, :15].mT, 10, mode="linear", align_corners=True).mT
    )
    ramp = torch.arange(100.0)[None, :, None].repeat(50, 1, 1)
    warped, _ = retime(ramp, None, (1, 1), 5)
    assert 4 < (warped - ramp).abs().max() <= 5.001 and (warped.diff(dim=1) > 0).all()
    assert 1 < (shift_bands(ramp.mT, 1.5) - ramp.mT).abs().max() <= 1.501


def sampler(lengths, **settings):
    batch = BatchSettings(**{"sampler": "bucketing", "size": 6, "crop_seconds": 10, "max_seconds": 30} | settings)
    return Sampler(batch, np.array(lengths), np.ones(len(lengths)))


def epoch(chosen, number, processes=1):
    turns = -(-chosen.batches_per_epoch // processes)
    draws = [BatchKey(0, number * turns + turn, rank, processes) for turn in range(turns) for rank in range(processes)]
    return [chosen.indices(draw, draw.random()) for draw in draws]


@given(lengths=st.lists(st.integers(1600, 999_999), min_size=2, max_size=60), processes=st.integers(1, 3))
def test_every_batch_fits_and_buckets_cover_each_clip_once(lengths, processes):
    for kind in ("balanced", "random", "bucketing"):
        chosen = sampler(lengths, sampler=kind)
        batches = epoch(chosen, 1, processes)
        assert all(2 <= len(batch) <= 6 and len(batch) * chosen.lengths[batch].max() <= 480_000 for batch in batches)
        assert kind == "balanced" or all(len(set(batch)) == len(batch) for batch in batches)
    assert sorted(np.concatenate(batches[: chosen.batches_per_epoch])) == list(range(len(lengths)))


@pytest.mark.parametrize("processes", [1, 2])
def test_sortagrad_orders_only_the_first_epoch(processes):
    lengths = np.random.default_rng(0).permutation(np.arange(2000, 2120))
    for options, expected in (
        ({"sortagrad": True}, [True, False]),
        ({}, [False] * 2),
        ({"shuffle": False}, [True] * 2),
    ):
        orders = [np.concatenate(epoch(sampler(lengths, **options), number, processes)) for number in (0, 1)]
        assert [bool((np.diff(lengths[order]) > 0).all()) for order in orders] == expected


@given(seed=st.integers(0, 999), count=st.integers(5, 80))
def test_figures_match_scikit_learn_and_scipy(seed, count):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet(np.ones(4), count)
    truth = random.integers(5, size=count)
    figures = classification_metrics(probabilities, truth, list("abcde"), np.arange(count))
    predicted = probabilities.argmax(1)
    assert figures["macro_f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert figures["confusion"] == metrics.confusion_matrix(truth, predicted, labels=range(5)).tolist()
    precision = metrics.precision_score(truth, predicted, labels=range(5), average=None, zero_division=0)
    assert [own["precision"] for own in figures["classes"].values()] == pytest.approx(precision)
    wilson = stats.binomtest(int((truth == predicted).sum()), count).proportion_ci(method="wilson")
    assert figures["accuracy_interval"] == pytest.approx(list(wilson), abs=1e-6)


def test_the_interval_widens_when_errors_cluster_by_group():
    correct = np.arange(400) >= 80
    assert np.ptp(share_interval(correct, np.arange(400) // 40)) > 3 * np.ptp(share_interval(correct, np.arange(400)))


def test_the_blend_finds_the_temperature_and_drops_a_useless_model():
    random = np.random.default_rng(0)
    true_logits = 2 * random.standard_normal((5000, 4))
    truth = (true_logits + random.gumbel(size=true_logits.shape)).argmax(1)
    member_logits = np.stack([2 * true_logits, random.standard_normal(true_logits.shape)], axis=1)
    assert fit_blend(member_logits, truth, np.array([1, 0.4])) == pytest.approx([0.5, 0], abs=0.04)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_spectrum_model_is_scikit_learns_regression(classes):
    model = SpectrumModel(classes, 16_000)
    labels = np.arange(60) % classes
    waveforms = torch.randn(60, 3000) * (1 + 0.1 * torch.from_numpy(labels)[:, None])
    descriptions = model.describe(waveforms).numpy()
    model.fit(descriptions, labels, np.ones(classes))
    peer = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
    expected = peer.fit(descriptions, labels).predict_proba(descriptions)
    np.testing.assert_allclose(special.softmax(model(waveforms).numpy(), axis=1), expected, atol=0.03)
