"""Resampling and levelling inside a network, and the built-in encoder `spectrum`."""

import numpy as np
import pytest
import torch

import wavesmith
from support import small_whisper, sweeps
from wavesmith.audio.synthetic import write_words
from wavesmith.models.store import read_model
from wavesmith.nn.frontends.listening import Resampler
from wavesmith.tasks.common.built_in import spectrum_model
from wavesmith.tasks.common.frozen_encoder import frozen_network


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
