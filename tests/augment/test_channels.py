import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import signal

from wavesmith.augment import effects
from wavesmith.augment.augmenter import Augmenter
from wavesmith.augment.pipeline import augment_waveforms
from wavesmith.augment.settings import AugmentSettings
from wavesmith.data.corpus import load_corpus


def white(rows, length):
    return torch.from_numpy(np.random.default_rng(0).standard_normal((rows, length), np.float32))


@given(low=st.integers(150, 600), high=st.integers(2500, 7000), rise=st.integers(2, 8), fall=st.integers(3, 20))
def test_a_pass_band_has_butterworths_magnitude(low, high, rise, fall):
    impulse = torch.zeros(1, 4000)
    impulse[0, 2000] = 1
    response = effects.band_pass(impulse, torch.tensor([[low, high]]).float(), torch.tensor([[rise, fall]]).float())[0]
    hertz = np.fft.rfftfreq(4000, 1 / 16000)
    expected = np.ones(len(hertz))
    for order, edge, kind in ((rise, low, "high"), (fall, high, "low")):
        expected *= abs(signal.freqs_zpk(*signal.butter(order, edge, kind, analog=True, output="zpk"), hertz)[1])
    np.testing.assert_allclose(abs(np.fft.rfft(response.numpy())), expected, atol=2e-3)
    assert response.argmax() == 2000


@given(length=st.integers(1, 2000))
def test_a_codec_with_bits_to_spare_changes_nothing_below_the_highest_bin(length):
    tone = torch.sin(torch.arange(length) * 0.3)[None] * torch.hann_window(length)
    torch.testing.assert_close(effects.quantise_spectrum(tone, torch.tensor([100.0])), tone, atol=2e-3, rtol=0)


def test_a_codec_keeps_its_ratio_at_any_level_and_leaves_silence_silent():
    clean = white(3, 16000) * torch.tensor([[1.0], [0.001], [0.0]])
    coded = effects.quantise_spectrum(clean, torch.tensor([8.0, 14.0, 10.0]))
    ratios_db = 20 * torch.log10(effects.rms(clean) / effects.rms(coded - clean))[:2, 0]
    np.testing.assert_allclose(ratios_db, [11, 17], atol=1)  # overlapping frames average away half of the error
    assert not coded[2].any()


def test_channels_reach_their_shares_of_the_clips(voices):
    settings = AugmentSettings(telephone=0.3, bandpass=0.2, codec=0.1)
    clean = white(1000, 1024) * torch.hann_window(1024)
    drawn = Augmenter(settings, load_corpus(voices)).draw(1000, 1024, np.random.default_rng(0))
    altered = augment_waveforms(clean, settings, **drawn)
    assert (altered == clean).all(1).float().mean() == pytest.approx(0.5 * 0.9, abs=0.04)
    highs = torch.fft.rfft(altered)[:, 384:].abs().square().sum(1) / torch.fft.rfft(clean)[:, 384:].abs().square().sum(
        1
    )
    assert 0.3 < (highs < 0.1).float().mean() < 0.5


def test_channels_leave_the_clean_copy_and_the_other_random_numbers_alone(voices):
    corpus = load_corpus(voices)
    clean = white(4, 8000)
    results = []
    for settings in (AugmentSettings(copies=True), AugmentSettings(copies=True, telephone=1, codec=1)):
        torch.manual_seed(0)
        drawn = Augmenter(settings, corpus).draw(4, 8000, np.random.default_rng(0))
        results.append((drawn, augment_waveforms(clean, settings, **drawn)))
    (plain, before), (more, after) = results
    assert all(torch.equal(plain[name], more[name]) for name in plain)
    assert torch.equal(after[:4], clean) and (after[4:] != before[4:]).any(1).all()


def test_channels_that_are_off_draw_no_random_numbers(voices):
    used = np.random.default_rng(0)
    Augmenter(AugmentSettings(), load_corpus(voices)).draw(5, 8000, used)
    assert used.random() == np.random.default_rng(0).random(11)[-1]  # five lots each for noise and for rooms


def test_a_clip_cannot_get_two_bands():
    with pytest.raises(ValidationError, match="add up to 1"):
        AugmentSettings(telephone=0.7, bandpass=0.5)
