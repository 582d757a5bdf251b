import numpy as np
import pytest
from scipy import signal, stats

from wavesmith.audio.backgrounds import KINDS, generate
from wavesmith.audio.synthetic import write_wav
from wavesmith.augment.backgrounds import Backgrounds, BackgroundSettings
from wavesmith.data.corpus import load_corpus
from wavesmith.errors import WavesmithError


@pytest.mark.parametrize(("rate", "length"), [(50, 40), (2000, 3001), (16_000, 1600), (384_000, 9000)])
def test_every_kind_is_seeded_and_of_unit_level_at_any_rate(rate, length):
    for kind in KINDS:
        for seed in range(3):
            sound, again = (generate(kind, length, rate, np.random.default_rng(seed)) for _ in range(2))
            assert sound.shape == (length,)
            assert np.mean(sound**2) == pytest.approx(1, abs=1e-3)
            np.testing.assert_array_equal(sound, again)


def test_the_kinds_differ_as_their_names_say():
    def median(measure, kind):
        return np.median([measure(generate(kind, 16_000, 16_000, np.random.default_rng(seed))) for seed in range(9)])

    def sharpest_line(sound):
        power = signal.welch(sound, nperseg=2048)[1]
        return (power / signal.medfilt(power, 31))[5:300].max()

    assert median(stats.kurtosis, "clicks") > 10 > 1 > median(stats.kurtosis, "noise")
    assert median(sharpest_line, "hum") > 10 * median(sharpest_line, "noise")


@pytest.fixture
def quiet(tmp_path):
    for index in range(3):
        write_wav(tmp_path / f"data/a/{index}.wav", 0.002 * np.random.default_rng(index).standard_normal(4000))
    return load_corpus(tmp_path / "data")


def test_draws_join_own_recordings_with_generated_sound_at_the_training_level(quiet, tmp_path):
    write_wav(tmp_path / "own/square.wav", np.resize([0.5, 0.5, -0.5, -0.5], 8000))
    backgrounds = Backgrounds(BackgroundSettings(generated=True, data=(str(tmp_path / "own"),)), quiet, 2000)
    drawn = backgrounds.draw(60, np.random.default_rng(0))
    is_own = np.isclose(np.abs(drawn), 0.5, atol=1e-3).all(1)
    assert 20 < is_own.sum() < 40
    assert 0.001 < np.median(drawn[~is_own].std(1)) < 0.004

    backgrounds.leave_out(backgrounds.numbers)
    assert np.allclose(np.abs(backgrounds.draw(5, np.random.default_rng(0))), 0.5, atol=1e-3)


def test_training_audio_is_refused_as_background(quiet):
    with pytest.raises(WavesmithError, match=r"0\.wav is also in the training data"):
        Backgrounds(BackgroundSettings(data=(str(quiet.source / "a"),)), quiet, 2000)
