"""CAM++, the ResNets and Kaldi's filter bank, against what their publishers' code gave: see recorded/."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import wavesmith
from support import seeded_weights, sweeps
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError
from wavesmith.export.graph import trace
from wavesmith.importers import campplus
from wavesmith.inference.onnx_runtime import OnnxRuntime
from wavesmith.models.store import read_model
from wavesmith.nn.frontends.kaldi import KaldiFbankSettings
from wavesmith.workflows.load import open_runtime

RECORDED = json.loads((Path(__file__).parent / "recorded/kaldi_models.json").read_text())
MODELS = RECORDED["models"]


def checkpoint_folder(folder, name, config=""):
    folder.mkdir()
    state = {key: torch.from_numpy(array) for key, array in seeded_weights(MODELS[name]["shapes"]).items()}
    if "wespeaker" not in name:
        torch.save(state, folder / "campplus_voxceleb.bin")
        return folder
    torch.save(state | {"projection.weight": torch.ones(5, 12)}, folder / "avg_model")
    model = "CAMPPlus" if "campplus" in name else "ResNet34"
    (folder / "config.yaml").write_text(f"model: {model}\n{config}")
    return folder


@pytest.fixture(scope="module", params=MODELS)
def imported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kaldi")
    wavesmith.import_model(checkpoint_folder(folder / "source", request.param), out=folder / "model")
    return MODELS[request.param], open_runtime(read_model(folder / "model"), "cpu").network


@pytest.mark.parametrize(("taper", "bands", "scale"), [("povey", 80, 1), ("hamming", 80, 32768), ("hann", 128, 1)])
def test_the_filter_bank_is_kaldis(taper, bands, scale):
    settings = KaldiFbankSettings(
        taper=taper, bands=bands, sample_scale=scale, subtract_mean=0, mean=-4.0, deviation=2.0
    )
    features = settings.build()(torch.from_numpy(sweeps(0.3))[None])[0][0]
    assert len(features) == RECORDED["banks"][taper]["frames"]
    np.testing.assert_allclose(features[-1] * 2 - 4, RECORDED["banks"][taper]["last"], atol=2e-3)


@pytest.mark.parametrize("gradients", [False, True])
def test_embeddings_are_the_publishers(imported, gradients):
    recorded, network = imported
    for seconds, expected in recorded["outputs"].items():
        with torch.set_grad_enabled(gradients):
            found = network.embed(torch.from_numpy(sweeps(float(seconds)))[None])[0].detach()
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@torch.no_grad()
def test_a_clip_is_the_same_alone_in_a_padded_batch_and_exported(imported):
    _, network = imported
    lengths = torch.tensor([75_200, 32_400, 32_561, 9_000, 1_700, 400])  # around a segment's end, down to one frame
    batch = torch.from_numpy(sweeps(4.7)).repeat(len(lengths), 1)
    exported = OnnxRuntime(trace(network, sweeps(1.3)))
    for samples, length, together in zip(batch, lengths, network(batch, lengths), strict=True):
        alone = network(samples[None, :length])[0]
        np.testing.assert_allclose(together, alone, atol=1e-4)
        np.testing.assert_allclose(exported(samples[None, :length].numpy(), length[None].numpy())[0], alone, atol=1e-3)


@pytest.mark.parametrize(("data", "licence"), [("data/vox2_dev/shard.list", "CC-BY-4.0"), ("data/mine.list", None)])
def test_the_licence_is_stated_only_where_it_is_known(tmp_path, data, licence):
    source = checkpoint_folder(tmp_path / "source", "wespeaker-basic", f"train_data: {data}")
    assert wavesmith.import_model(source, out=tmp_path / "model")["licence"] == licence


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("model_args: {pooling_func: ASTP}", "pooling_func is ASTP"),
        ("dataset_args: {resample_rate: 8000}", "resample_rate is 8000"),
        ("seed: !!python/name:math.pi", "plain YAML"),
    ],
)
def test_a_config_that_the_network_cannot_follow_is_refused(tmp_path, config, cause):
    with pytest.raises(WavesmithError, match=rf"(?s)config\.yaml.*{cause}"):
        wavesmith.import_model(checkpoint_folder(tmp_path / "source", "wespeaker-basic", config), out=tmp_path / "m")


def taper_and_origin(source, out):
    origin = wavesmith.import_model(source, out=out)["format"]
    return read_model(out).card.settings["features"]["taper"], origin.split()[0]


def test_funasrs_config_is_not_taken_for_wespeakers(tmp_path):
    source = checkpoint_folder(tmp_path / "source", "wespeaker-campplus", "model_conf: {feat_dim: 80}")
    assert taper_and_origin(source, tmp_path / "model") == ("povey", "3D-Speaker")


def test_known_weights_keep_their_filter_bank_beside_any_config(tmp_path, monkeypatch):
    source = checkpoint_folder(tmp_path / "source", "wespeaker-campplus", "model_args: {feat_dim: 80}")
    assert taper_and_origin(source, tmp_path / "unknown") == ("hamming", "WeSpeaker")
    last_layer = torch.load(source / "avg_model")["xvector.dense.linear.weight"].numpy()
    monkeypatch.setitem(campplus._RELEASED, digest(last_layer.tobytes()), ("3D-Speaker", "Apache-2.0"))
    assert taper_and_origin(source, tmp_path / "known") == ("povey", "3D-Speaker")


def test_a_resnet_without_wespeakers_marks_is_3d_speakers_and_says_so(tmp_path, cli):
    state = seeded_weights(MODELS["wespeaker-basic"]["shapes"])
    torch.save({name: torch.from_numpy(array) for name, array in state.items()}, tmp_path / "embedding_model.ckpt")
    code, _, said = cli("import", tmp_path / "embedding_model.ckpt", "--out", tmp_path / "model")
    assert code == 0 and "taken to read 3D-Speaker's filter bank" in said
    assert read_model(tmp_path / "model").card.settings["features"]["taper"] == "povey"
