"""Trimming and scaling, fixed scaling in pA, and models that are imported with it."""

import shutil

import numpy as np
import pytest
import torch

import wavesmith
from support import SMALL_BASECALLER, asked_settings
from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model
from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork
from wavesmith.tasks.basecaller.reads.scaling import SignalSettings, find_scaling, recognise_scaling, shift_and_scale
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, simulate
from wavesmith.workflows.load import open_runtime

BONITO_CONFIG = """
[model]
package = "bonito.crf"
[global_norm]
state_len = 2
[encoder]
features = 4
num_layers = 1
[scaling]
"""


@pytest.fixture
def in_pa(chunks, tmp_path):
    folder = shutil.copytree(chunks, tmp_path / "in-pa")
    np.save(folder / "chunks.npy", np.load(folder / "chunks.npy") * 13 + 90)
    return folder


def bonito_folder(folder, scaling):
    folder.mkdir()
    (folder / "config.toml").write_text(BONITO_CONFIG + scaling)
    network = BasecallerNetwork(asked_settings("basecaller", configs=(folder / "config.toml",)))
    state = {f"encoder.{number}.weight": tensor for number, tensor in enumerate(network.state_dict().values())}
    torch.save(state, folder / "weights_1.tar")
    return folder


def test_constants_must_fit_the_chunks(chunks, in_pa, tmp_path):
    standardised = {"signal.scaling": "pa", "signal.mean": 90, "signal.deviation": 13}
    for data, settings in ((chunks, {"signal.scaling": "pa"}), (in_pa, standardised)):
        with pytest.raises(WavesmithError, match="no pore's current"):
            wavesmith.train("basecaller", data, out=tmp_path / "run", steps=0, settings=SMALL_BASECALLER | settings)
    wavesmith.train("basecaller", chunks, out=tmp_path / "run", steps=0, settings=SMALL_BASECALLER | standardised)
    assert read_model(tmp_path / "run").card.preprocessing["deviation"] == 13


def test_plain_pa_is_not_flattened(in_pa, tmp_path):
    wavesmith.train(
        "basecaller", in_pa, out=tmp_path / "run", steps=0, settings=SMALL_BASECALLER | {"signal.scaling": "pa"}
    )
    scores = open_runtime(read_model(tmp_path / "run"), "cpu")(np.load(in_pa / "chunks.npy")[:2], np.full(2, 1000))
    assert np.abs(scores[0] - scores[1]).max() > 0.01


def test_an_import_takes_its_scaling_from_its_config_and_warns_of_its_qualities(tmp_path, cli):
    source = bonito_folder(tmp_path / "pa", 'strategy = "pa"')
    assert "[standardisation]" in cli("import", source, "--out", tmp_path / "model")[2]
    source = bonito_folder(tmp_path / "my_model", 'strategy = "quantile"')
    _, output, error = cli("import", source, "--out", tmp_path / "model")
    assert read_model(tmp_path / "model").card.preprocessing["scaling"] == "quantile"
    assert "research only" in output and "Recognised Bonito" in error and "[qscore]" in error
    assert read_model(tmp_path / "model").card.thresholds == {"quality_scale": 0.5, "quality_bias": 2.5}


def test_a_config_says_what_it_lacks(tmp_path):
    (tmp_path / "config.toml").write_text("[model.encoder.transformer_encoder]\ndepth = 18")
    with pytest.raises(WavesmithError, match="lacks 'layer'"):
        asked_settings("basecaller", configs=(tmp_path / "config.toml",))


def test_a_stall_is_trimmed_and_does_not_sway_the_scaling():
    random = np.random.default_rng(0)
    current = simulate(random.integers(1, 5, 400), generate_levels(), random)[0]
    start, *scaling = find_scaling(np.append(random.normal(70, 1.5, 3000), current), SignalSettings(scaling="medmad"))
    assert 3000 <= start < 3200
    assert scaling == pytest.approx(shift_and_scale(current, SignalSettings(scaling="medmad")), rel=0.05)


@pytest.mark.parametrize("method", ["medmad", "quantile"])
def test_the_scaling_of_chunks_is_recognised(method):
    random = np.random.default_rng(0)
    settings = SignalSettings(scaling=method)
    current = simulate(random.integers(1, 5, 6000), generate_levels(), random)[0][:40_000]
    shift, scale = shift_and_scale(current, settings)
    assert recognise_scaling(((current - shift) / scale).reshape(20, -1), settings)[0] == [method]
