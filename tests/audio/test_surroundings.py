import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from wavesmith.audio import channels, surroundings
from wavesmith.audio.synthetic import Voice


@pytest.fixture(scope="module")
def speech():
    random = np.random.default_rng(0)
    return Voice.draw(random).speak(2, random).astype(np.float32)


@pytest.mark.parametrize(("hertz", "is_passed"), [(100, 0), (200, 0), (350, 1), (1000, 1), (3300, 1), (4500, 0)])
def test_a_telephone_passes_its_band_only(hertz, is_passed):
    tone = np.sin(2 * np.pi * hertz * np.arange(16000) / 16000)
    gain = channels.through_telephone_band(tone)[8000:].std() / tone.std()
    assert gain == pytest.approx(0.97, abs=0.03) if is_passed else gain < 0.01


@pytest.mark.parametrize("gain", [1, 0.002])
def test_opus_loses_detail_but_keeps_the_timing_and_the_level(speech, gain):
    coded = channels.through_opus(gain * speech)
    lag = signal.correlate(coded, speech).argmax() - len(speech) + 1
    assert abs(lag) <= 2 and 0.6 < np.corrcoef(coded, speech)[0, 1] < 0.99
    assert coded.std() == pytest.approx(gain * speech.std(), rel=0.3)


@given(length=st.integers(1600, 4000), level=st.sampled_from([0, 0.1, 30]))
def test_every_channel_keeps_the_length_and_stays_finite(length, level):
    samples, other = np.random.default_rng(length).standard_normal((2, length), np.float32)
    samples *= level
    noisy = channels.with_noise(samples, other, 10)
    for altered in (channels.through_opus(samples), channels.in_room(samples, other), noisy):
        assert altered.shape == samples.shape and np.isfinite(altered).all()
    assert (noisy - samples).var() == pytest.approx(samples.var() / 10, rel=1e-3)


def test_a_shoebox_matches_mirrors_placed_one_by_one():
    size, source, microphone = np.array([[5, 4, 3], [1, 1.5, 1.2], [3.1, 2, 1.7]])
    reflection = np.exp(-0.161 * 60 / (94 * 0.4)) ** 0.5
    direct = np.linalg.norm(source - microphone)
    pulses = np.zeros(4000)
    for shifts in itertools.product(range(-3, 4), repeat=3):  # Allen and Berkley's equation 10
        for flips in map(np.array, itertools.product((0, 1), repeat=3)):
            metres = np.linalg.norm((1 - 2 * flips) * source + 2 * np.array(shifts) * size - microphone)
            bounces = (np.abs(shifts - flips) + np.abs(shifts)).sum()
            pulses[round((metres - direct) / 343 * 16000)] += reflection**bounces * direct / metres
    expected = signal.lfilter(*signal.butter(2, 60, "highpass", fs=16000), pulses)
    np.testing.assert_allclose(surroundings.shoebox(size, source, microphone, 0.4)[:600], expected[:600], atol=1e-6)
