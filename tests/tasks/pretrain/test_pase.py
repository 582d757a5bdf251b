"""PASE's encoder, targets and distortions, against librosa, scipy and plain loops."""

import librosa
import numpy as np
import pytest
import scipy.signal
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from wavesmith.audio import targets
from wavesmith.audio.synthetic import Voice
from wavesmith.augment.distorter import Distorter, distort, draw_distortions
from wavesmith.augment.distortion_settings import Distortions
from wavesmith.augment.effects import add_noise, apply_filters, at_level_of, clip_peaks, drop_loud_spans
from wavesmith.data.corpus import load_corpus
from wavesmith.nn.encoders.pase import PaseSettings, SincFilters, linear_recurrence
from wavesmith.tasks.pretrain.worker_settings import FeatureWorker, InfoMaxWorker, OrderWorker
from wavesmith.tasks.pretrain.workers import FeatureRegressor, SequenceOrder, build_worker

RANDOM = np.random.default_rng(0)
SPEECH = Voice.draw(RANDOM).speak(1, RANDOM).astype(np.float32)
BATCH = torch.from_numpy(SPEECH)[None]


def described(**settings):
    return FeatureRegressor(FeatureWorker(**{"deltas": 0} | settings), 4, 160).describe(BATCH)[0].numpy()


def test_pase_plus_has_the_published_parameter_count():
    assert sum(weight.numel() for weight in PaseSettings().build(1).parameters()) == 7_832_896


@pytest.mark.parametrize("recurrent", ["none", "qrnn", "lstm", "gru"])
def test_a_clip_gives_the_same_frames_alone_and_in_a_batch(recurrent):
    torch.manual_seed(0)
    encoder = PaseSettings(channels=(8,) * 8, size=6, recurrent=recurrent, recurrent_size=8).build(1).eval()
    samples = torch.randn(3, 5000, 1)
    lengths = torch.tensor([5000, 1600, 3333])
    together, frames = encoder(samples, lengths)
    assert frames.tolist() == [31, 10, 20]
    for row, length, count, own in zip(samples, lengths, frames, together, strict=True):
        torch.testing.assert_close(encoder(row[None, :length])[0][0], own[:count])


@given(st.integers(1, 40))
def test_the_scan_equals_a_loop(frames):
    (kept, added) = torch.rand(2, 2, frames, 3, dtype=torch.float64)
    state = 0
    expected = [state := kept[:, frame] * state + added[:, frame] for frame in range(frames)]
    torch.testing.assert_close(linear_recurrence(kept, added), torch.stack(expected, 1))


def test_each_sinc_filter_is_scipys_band_pass():
    bank = SincFilters(64, 251, 1)
    for row in (5, 30, 60):
        low = 50 + bank.low[row].item()
        expected = scipy.signal.firwin(251, [low, low + 50 + bank.band[row].item()], pass_zero=False, fs=16000)
        np.testing.assert_allclose(bank.taps()[row].detach(), expected / expected[125], atol=0.01)


def test_spectrum_filter_bank_and_mfcc_match_librosa():
    common = {"hop_length": 160, "pad_mode": "reflect"}
    power = np.abs(librosa.stft(SPEECH, n_fft=2048, win_length=400, window="boxcar", **common)) ** 2
    np.testing.assert_allclose(described(kind="spectrum", fft=2048), 10 * np.log10(power.T[:100]), atol=0.05)
    emphasised = scipy.signal.lfilter([1, -0.97], 1, SPEECH)
    mel = librosa.feature.melspectrogram(
        y=emphasised, sr=16000, n_fft=512, win_length=400, window="boxcar", n_mels=40, htk=True, norm=None, **common
    )
    np.testing.assert_allclose(described(kind="filter_bank", fft=512), 10 * np.log10(mel.T[:100]), atol=0.02)
    mfcc = librosa.feature.mfcc(y=SPEECH, sr=16000, n_fft=2048, n_mfcc=20, **common)[:, :100]
    with_deltas = np.concatenate([mfcc, librosa.feature.delta(mfcc), librosa.feature.delta(mfcc, order=2)])
    np.testing.assert_allclose(described(kind="mfcc", window=2048, bands=20, deltas=2), with_deltas.T, atol=0.05)


def test_gammatones_have_the_response_of_scipys():
    filters = targets.gammatone_filters(40, 4096, 500)
    hertz = np.fft.rfftfreq(4096, 1 / 16000)
    assert hertz[filters[:, 0].argmax()] == pytest.approx(500, abs=4)
    for band in (0, 15, 30):
        taps, _ = scipy.signal.gammatone(hertz[filters[:, band].argmax()], "fir", numtaps=2000, fs=16000)
        response = np.abs(np.fft.rfft(taps, 4096)) ** 2
        np.testing.assert_allclose(filters[:, band], response / response.max(), atol=0.05)


def test_prosody_matches_librosa_and_bridges_pauses():
    pitch, voiced, rms, crossings = described(kind="prosody", window=320).T
    expected = librosa.yin(SPEECH, fmin=60, fmax=300, sr=16000, frame_length=800, hop_length=160)[:100]
    assert voiced.mean() > 0.5 and np.median(np.abs(pitch - np.log(expected))[voiced > 0]) < 0.01
    frames = {"frame_length": 320, "hop_length": 160}
    np.testing.assert_allclose(rms, librosa.feature.rms(y=SPEECH, pad_mode="reflect", **frames)[0, :100], atol=1e-5)
    np.testing.assert_allclose(
        crossings[1:], librosa.feature.zero_crossing_rate(SPEECH, **frames)[0, 1:100], atol=0.004
    )

    tones = [torch.sin(2 * torch.pi * hertz * torch.arange(4000) / 16000) for hertz in (100, 200)]
    paused = torch.cat([tones[0], torch.zeros(8000), tones[1]])[None]
    pitch, voiced = targets.prosody(paused, 320, 160)[0, :, :2].T
    assert not voiced[35:65].any() and (pitch[35:65].diff() > 0).all()
    assert pitch[[10, 90]].exp().tolist() == pytest.approx([100, 200], rel=0.005)
    assert targets.prosody(torch.zeros(1, 4000), 320, 160).isfinite().all()


def test_targets_are_standardised_over_all_frames_and_given_in_context():
    worker = FeatureRegressor(FeatureWorker(kind="filter_bank"), 4, 160)
    batches = [BATCH, 30 * BATCH.flip(1)]
    worker.fit_statistics(batches)
    target = worker.target(torch.cat(batches))
    deviation, mean = torch.std_mean(target[..., 3], (0, 1), correction=0)
    assert mean.abs().max() < 1e-3 and (deviation - 1).abs().max() < 1e-3
    assert target[:, 10, :, 0].equal(target[:, 7, :, 3]) and not target[:, 0, :, :3].any()


@pytest.mark.parametrize(("kind", "both_ways"), [("local", False), ("global", True)])
def test_the_cosine_worker_matches_pairs_scored_one_by_one(kind, both_ways):
    torch.manual_seed(0)
    worker = build_worker(InfoMaxWorker(kind=kind, both_ways=both_ways, compare="cosine"), 5, 160)
    streams = torch.randn(3, 4, 6, 5)
    pooled = streams.mean(2, True) if kind == "global" else streams
    anchors, positives, negatives = (worker.network(stream).detach() for stream in pooled)
    losses = []
    wins = []
    for own, related in [(anchors, positives), (positives, anchors)][: 1 + both_ways]:
        for row, frame in np.ndindex(own.shape[:2]):
            cosines = [F.cosine_similarity(own[row, frame], other[frame], 0) for other in (*related, *negatives)]
            losses.append(-(torch.stack(cosines) / 0.2).softmax(0)[row].log())
            wins.append(cosines[row] > cosines[4 + row])
    loss, accuracy = worker(*streams)
    assert (loss.item(), accuracy.item()) == pytest.approx((np.mean(losses), np.mean(wins)), rel=1e-5)


@pytest.mark.parametrize("compare", ["joined", "cosine"])
def test_an_info_max_worker_learns_what_related_chunks_share_and_nothing_from_silence(compare):
    torch.manual_seed(0)
    worker = build_worker(InfoMaxWorker(kind="local", hidden=32, compare=compare), 4, 160)
    optimiser = torch.optim.Adam(worker.parameters(), 0.01)

    def streams(count):
        voices = torch.randn(2, count, 1, 4)[[0, 0, 1]]
        return voices + torch.randn(3, count, 5, 4) * torch.tensor([0.1, 0.1, 3, 3])

    for _ in range(100):
        optimiser.zero_grad()
        worker(*streams(32)).loss.backward()
        optimiser.step()
    assert worker(*streams(200)).accuracy > 0.75
    assert worker(*torch.zeros(3, 1, 1, 4)).accuracy == 0.5


def test_order_examples_lie_on_the_right_side_and_far_enough():
    worker = SequenceOrder(OrderWorker(kind="order"), 1)
    seen = []
    worker.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][:, 0]))
    worker(torch.arange(50.0).expand(500, 50)[:, :, None])
    later, earlier = seen[0].chunk(2)
    assert (later[:, 1] - later[:, 0]).min() == 16 and (earlier[:, 0] - earlier[:, -1]).min() == 16
    assert later.max() == 49 and earlier.min() == 0


def test_filtering_mixing_clipping_and_chopping():
    taps = RANDOM.normal(size=300).astype(np.float32)
    expected = scipy.signal.convolve(SPEECH, taps)[40 : 40 + len(SPEECH)]
    wet = apply_filters(BATCH, torch.from_numpy(taps)[None], torch.tensor([40]))[0]
    np.testing.assert_allclose(wet, expected * np.linalg.norm(SPEECH) / np.linalg.norm(expected), atol=1e-5)

    noise = torch.randn_like(BATCH)
    mix = add_noise(BATCH, noise, torch.tensor([7.5]))
    parts = np.linalg.lstsq(np.stack([SPEECH, noise[0]], 1), mix[0].numpy())[0]
    assert 20 * np.log10(parts[0] * BATCH.norm().item() / parts[1] / noise.norm().item()) == pytest.approx(
        7.5, abs=1e-3
    )
    assert at_level_of(mix, BATCH).norm().item() == pytest.approx(BATCH.norm().item())

    clipped = clip_peaks(BATCH, torch.tensor([0.3]))[0]
    np.testing.assert_allclose(clipped, SPEECH.clip(0.3 * SPEECH.min(), 0.3 * SPEECH.max()), atol=1e-7)
    burst = F.pad(torch.ones(20, 4000), (6000, 6000), value=1e-4)
    gone = drop_loud_spans(burst, torch.tensor([[800.0, 0.0]]).expand(20, 2)) == 0
    assert (gone.sum(1) == 800).all() and not gone[:, :5600].any() and not gone[:, 10400:].any()


@pytest.mark.parametrize("name", Distortions.model_fields)
def test_a_distortion_changes_just_the_rows_that_draw_it(name, voices):
    torch.manual_seed(0)
    own = {"chance": 0.5} | ({"range": (1.1, 1.2)} if name == "speed" else {})
    distorter = Distorter(Distortions(**{name: own}), load_corpus(voices))
    clean = 0.1 * torch.randn(16, 8000)
    drawn = draw_distortions([distorter] * 16, 8000, np.random.default_rng(0))
    result = distort(clean, drawn)
    rows = drawn[f"{name}.rows"]
    assert result.isfinite().all() and 0 < len(rows) < 16
    assert (result != clean).any(1).nonzero()[:, 0].tolist() == rows.tolist()
    hertz, power = scipy.signal.welch(result[rows].numpy(), 16000)
    if name in ("narrowband", "codec", "resample"):
        assert power[:, hertz > 4500].max() < 1e-3 * power.max()
    if name == "band_drop":
        assert (power.min(1) < 0.05 * np.median(power, 1)).all()
