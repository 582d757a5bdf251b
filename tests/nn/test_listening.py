"""Resampling and levelling inside a network, and the built-in encoder `spectrum`."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import wavesmith
from support import SMALL_CLASSIFIER, small_whisper, sweeps
from wavesmith.audio.synthetic import write_words
from wavesmith.models.store import read_model
from wavesmith.nn.frontends.listening import Resampler
from wavesmith.settings import updated
from wavesmith.tasks.common.built_in import spectrum_model
from wavesmith.tasks.common.frozen_encoder import frozen_network, network_of


def tone(hertz, rate):
    return torch.sin(2 * np.pi * hertz / rate * torch.arange(rate // 4, dtype=torch.float64)).float()[None]


@pytest.mark.parametrize("rates", [(32_000, 16_000), (44_100, 32_000), (16_000, 48_000), (2_000, 16_000)])
def test_a_resampled_tone_is_that_tone_sampled_at_the_new_rate(rates):
    hertz = 0.35 * min(rates)
    resampled, _ = Resampler(*rates)(tone(hertz, rates[0]))
    expected = tone(hertz, rates[1])
    assert resampled.shape == expected.shape
    assert (resampled - expected)[:, 200:-200].abs().max() < 1e-3


def test_resampling_leaves_out_what_the_new_rate_cannot_hold():
    resampled, _ = Resampler(48_000, 16_000)(tone(10_000, 48_000))
    assert resampled[:, 200:-200].abs().max() < 1e-3


@pytest.mark.parametrize("name", ["spectrum", "whisper"])
@torch.no_grad()
def test_a_clip_gives_the_same_vector_alone_in_a_batch_and_40_db_quieter(name, tmp_path):
    model = spectrum_model() if name == "spectrum" else read_model(small_whisper(tmp_path / name))
    network, _ = frozen_network(model, 22_050)
    random = torch.Generator().manual_seed(0)
    clips = 0.1 * torch.randn(3, 15_000, generator=random) * torch.linspace(0, 20, 15_000).sin() ** 4
    lengths = torch.tensor([15_000, 12_345, 2_300])
    together = network.embed(clips, lengths)
    for clip, length, vector in zip(clips, lengths, together, strict=True):
        assert network.embed(0.01 * clip[None, :length])[0] == pytest.approx(vector, abs=2e-3)


@torch.no_grad()
def test_spectrum_tells_a_rising_call_from_a_falling_one_of_the_same_mean_spectrum():
    seconds = torch.arange(3200) / 32_000
    call = torch.sin(2 * np.pi * (2000 * seconds + 30_000 * seconds**2))
    noises = 0.01 * torch.randn(3, 32_000, generator=torch.Generator().manual_seed(0))
    noises[:, 8000:11_200] += torch.stack([call, call, call.flip(0)])
    rising, again, falling = frozen_network(spectrum_model(), 32_000)[0].embed(noises)
    slopes = slice(-5 * 32, -32)
    assert (rising - falling)[slopes].norm() > 2 * (rising - again)[slopes].norm()


def test_a_classifier_starts_from_spectrum_at_the_rate_of_its_data_and_exports(tmp_path):
    write_words(tmp_path / "clips", range(6))
    options = {"init": "spectrum", "steps": 0, "settings": {"probe.copies": 0}}
    result = wavesmith.train("classifier", tmp_path / "clips", out=tmp_path / "run", **options)
    assert result["accuracy"] > 0.7
    assert read_model(tmp_path / "run").card.sample_rate == 16_000
    wavesmith.export_model(tmp_path / "run", out=tmp_path / "exported")
    source, exported = (wavesmith.load(tmp_path / name).classify(sweeps()) for name in ("run", "exported"))
    assert exported.probabilities == pytest.approx(source.probabilities, abs=1e-3)


def test_the_default_classifier_gives_a_quiet_recording_the_probabilities_of_a_loud_one(tmp_path):
    write_words(tmp_path / "clips", range(4))
    settings = SMALL_CLASSIFIER
    wavesmith.train("classifier", tmp_path / "clips", out=tmp_path / "run", steps=1, settings=settings)
    model = wavesmith.load(tmp_path / "run")
    signal = sweeps() + 0.02 * np.random.default_rng(0).standard_normal(len(sweeps())).astype("f")
    loud, quiet = (np.log(list(model.classify(gain * signal).probabilities.values())) for gain in (1, 1 / 64))
    assert quiet == pytest.approx(loud, abs=0.02)


@torch.no_grad()
def test_whisper_reads_a_short_clip_as_if_silence_followed_it(tmp_path):
    model = read_model(small_whisper(tmp_path))
    plain, settings = frozen_network(model, 16_000, level=False)
    padding = network_of(model, updated(settings, {"input.pad_seconds": 1.0}), 16_000)
    clips = torch.from_numpy(sweeps(1.2)).repeat(2, 1)
    expected = torch.cat([plain.embed(clips[:1]), plain.embed(F.pad(clips[:1, :5000], (0, 11_000)))])
    torch.testing.assert_close(padding.embed(clips, torch.tensor([clips.shape[1], 5000])), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(padding.embed(clips[:1, :5000]), expected[1:], atol=1e-4, rtol=0)


@pytest.mark.parametrize("rate", [50, 2000, 4000, 384_000])
@torch.no_grad()
def test_spectrum_takes_the_shortest_clip_at_any_rate(rate):
    clip = torch.randn(1, rate // 10, generator=torch.Generator().manual_seed(0))
    assert frozen_network(spectrum_model(rate), rate)[0].embed(clip).isfinite().all()
