import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from wavesmith.audio.synthetic import write_wav
from wavesmith.augment import effects
from wavesmith.augment.augmenter import Augmenter
from wavesmith.augment.pipeline import augment_spectrum, augment_waveforms
from wavesmith.augment.settings import AugmentSettings
from wavesmith.data.corpus import load_corpus
from wavesmith.nn.frontends.mel import MelSettings


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("speed", [0.8, 0.95, 1.0, 1.1])
def test_speed_scales_frequency(speed):
    time = torch.arange(20000) / 16000
    changed = effects.change_speed(torch.sin(2 * torch.pi * 1000 * time)[None], speed, 15001)[0]
    torch.testing.assert_close(changed[20:], torch.sin(2 * torch.pi * 1000 * speed * time)[20:15001], atol=5e-3, rtol=0)


@given(length=st.integers(10, 700), taps=st.integers(1, 300))
def test_convolution_matches_scipy(length, taps):
    waveforms = torch.randn(2, length)
    filters = torch.randn(2, taps)
    expected = signal.fftconvolve(waveforms, filters, axes=1)[:, :length]
    np.testing.assert_allclose(effects.convolve(waveforms, filters), expected, atol=1e-3)


def test_noise_meets_its_ratio():
    clean = torch.randn(2, 4000)
    added = effects.add_noise(clean, 7 * torch.randn(2, 4000), torch.tensor([[0.0], [20.0]])) - clean
    np.testing.assert_allclose(added.norm(dim=1) / clean.norm(dim=1), [1, 0.1], rtol=1e-4)


def test_notches_cut_a_few_bands_and_leave_the_rest():
    impulses = torch.zeros(64, 512)
    impulses[:, 256] = 1
    gains = torch.fft.rfft(effects.drop_frequencies(impulses)).abs()
    cut = (gains < 0.5).float().mean(1)
    assert cut.min() == 0 and 0.2 < cut.max() <= 0.31 and gains.max() < 1.01 and gains.min() < 0.05


def test_dropped_spans_and_masks_stay_in_bounds():
    zeros = (effects.drop_spans(torch.ones(200, 48000)) == 0).sum(1)
    assert zeros.min() == 0 and zeros[zeros > 0].min() >= 1000 and 6000 < zeros.max() <= 10000
    features = torch.randn(50, 40, 30)
    changed = (
        augment_spectrum(MelSettings().build(), features, None, AugmentSettings(band_masks=1, band_mask_width=5))[0]
        != features
    )
    assert changed.all(1).sum(1).max() == 5 and (changed.any(1) == changed.all(1)).all()


def test_five_altered_copies_follow_the_clean_batch(voices):
    settings = AugmentSettings(copies=True, babble=0.5)
    clean = torch.randn(8, 16000)
    sounds = Augmenter(settings, load_corpus(voices)).draw(8, 16000, np.random.default_rng(0))
    first, dropped, speed, noisy, wet, both = augment_waveforms(clean, settings, **sounds).chunk(6)
    assert torch.equal(first, clean) and (dropped == 0).any() and (speed == 0).any()
    ratios = effects.rms(noisy - clean) / effects.rms(clean)
    assert ratios.min() >= 10 ** (-15 / 20) and ratios.max() <= 1
    torch.testing.assert_close(effects.rms(wet), effects.rms(clean))
    assert not torch.allclose(wet, clean) and (effects.rms(both) > effects.rms(clean)).all()


def test_the_users_own_noise_and_impulses_are_used(voices, tmp_path):
    write_wav(tmp_path / "noise/hum.wav", 0.5 * np.sin(2 * np.pi * 100 * np.arange(4800) / 16000))
    write_wav(tmp_path / "rooms/echo.wav", np.array([0, 0, 0.5, 0, 0, 0.25]))
    folders = {"noise_folder": str(tmp_path / "noise"), "impulse_folder": str(tmp_path / "rooms")}
    augmenter = Augmenter(AugmentSettings(noise=1, reverb=1, **folders), load_corpus(voices))
    sounds = augmenter.draw(3, 16000, np.random.default_rng(0))
    assert (torch.fft.rfft(sounds["noises"]).abs().argmax(1) == 100).all()
    np.testing.assert_allclose(sounds["impulses"], [[0.5, 0, 0, 0.25]] * 3, atol=1e-3)
