"""Frozen ONNX encoders, against onnxruntime run by hand on the same file."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import wavesmith
from support import sweeps
from wavesmith.audio.synthetic import write_wav
from wavesmith.importers.onnx_graph import read_graph
from wavesmith.models.store import read_model
from wavesmith.nn.frontends.kaldi import KaldiFbankSettings
from wavesmith.nn.frontends.vggish import VggishSettings

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
SIGNAL = sweeps(2.1)


class Voice(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(80, 12, 3)

    def forward(self, features):
        return self.conv(features.transpose(1, 2)).relu().mean(2)


def write(path, network, shape, names=("x", "y"), free=None, opset=14, **metadata):
    axes = {names[0]: {free: "T"}} if free else None
    options = {"input_names": names[:1], "output_names": names[1:], "dynamic_axes": axes, "opset_version": opset}
    torch.onnx.export(network, (torch.zeros(shape),), path, dynamo=False, **options)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def features_by(settings):
    return settings.build()(torch.from_numpy(SIGNAL)[None])[0]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("names", "metadata", "front_end"),
    [
        (("feats", "embs"), {}, {"taper": "hamming", "sample_scale": 32768}),
        (("x", "embedding"), {"framework": "3d-speaker", "normalize_samples": "1", "sample_rate": "16000"}, {}),
    ],
)
def test_a_speaker_graph_is_known_by_its_marks_and_exports(names, metadata, front_end, tmp_path):
    path = write(tmp_path / "voice.onnx", Voice(), (1, 50, 80), names, 1, **metadata)
    features = features_by(KaldiFbankSettings(**front_end)).numpy()
    expected = onnxruntime.InferenceSession(path).run(None, {names[0]: features})[0][0]
    assert wavesmith.import_model(path, out=tmp_path / "model")["task"] == "speaker"
    path.unlink()
    wavesmith.export_model(tmp_path / "model", out=tmp_path / "exported")
    for folder in ("model", "exported"):
        found = wavesmith.load(tmp_path / folder).embed(SIGNAL)
        np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-3)


def test_yamnets_form_gives_the_embedding_of_each_patch(tmp_path):
    body = nn.Sequential(nn.Conv2d(1, 6, 5, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    path = write(tmp_path / "sounds.onnx", nn.Sequential(body, nn.Linear(6, 3)), (1, 1, 96, 64), opset=20)
    wavesmith.import_model(path, out=tmp_path / "model", config="yamnet")
    wavesmith.export_model(tmp_path / "model", out=tmp_path / "exported")
    expected = body(features_by(VggishSettings()).unfold(1, 96, 48).permute(1, 0, 3, 2)).detach().numpy()
    for folder in ("model", "exported"):
        np.testing.assert_allclose(wavesmith.load(tmp_path / folder).features(SIGNAL), expected, atol=1e-3)


def test_a_config_describes_any_other_graph(tmp_path):
    network = nn.Conv1d(1, 5, 200, 200)
    path = write(tmp_path / "samples.onnx", network, (1, 1, 4000), free=2)
    with pytest.raises(wavesmith.WavesmithError, match="does not say what features it reads"):
        wavesmith.import_model(path, out=tmp_path / "model")
    with pytest.raises(wavesmith.WavesmithError, match="does not run on features"):
        wavesmith.import_model(path, out=tmp_path / "model", config="wespeaker")
    config = tmp_path / "samples.toml"
    config.write_text('task = "features"\noutput_time_last = true\nlicence = "MIT"\nfeatures.kind = "waveform"')
    assert wavesmith.import_model(path, out=tmp_path / "model", config=config)["licence"] == "MIT"
    model = wavesmith.load(tmp_path / "model")
    assert model.frame_seconds == 200 / 16_000
    np.testing.assert_allclose(model.features(SIGNAL), network(torch.from_numpy(SIGNAL)[None]).T.detach(), atol=1e-4)


@pytest.mark.parametrize(("padding", "counts_padding"), [(0, 0), (2, 1)])
def test_a_partial_window_is_averaged_as_torch_does_on_any_onnxruntime(padding, counts_padding, tmp_path):
    pool = nn.AvgPool1d(10, padding=padding, ceil_mode=not padding)
    model = read_graph(write(tmp_path / "pool.onnx", pool, (1, 3, 23)))
    (node,) = (node for node in model.graph.node if node.op_type == "AveragePool")
    assert onnx.helper.get_node_attr_value(node, "count_include_pad") == counts_padding
    frames = torch.rand(1, 3, 23)
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": frames.numpy()})
    np.testing.assert_allclose(found, pool(frames), atol=1e-6)


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "cut.onnx").write_bytes(b"not a graph")
    with pytest.raises(wavesmith.WavesmithError, match=r"cut\.onnx: is damaged"):
        wavesmith.import_model(tmp_path / "cut.onnx", out=tmp_path / "model")


def test_yamnets_front_end_is_googles():
    recorded = json.loads((Path(__file__).parent / "recorded/vggish.json").read_text())
    features = VggishSettings().build()(torch.from_numpy(sweeps(0.3))[None])[0][0]
    assert len(features) == recorded["frames"]
    np.testing.assert_allclose(features[[0, -1]], recorded["ends"], atol=1e-3)


def imported_at(rate, seconds, folder):
    """A graph of fixed length, as BirdNET's and Perch's are."""
    samples = round(rate * seconds)
    network = nn.Sequential(nn.Unflatten(1, (1, -1)), nn.Conv1d(1, 4, 32, 16), nn.ReLU(), nn.AdaptiveAvgPool1d(1))
    path = write(folder / "birds.onnx", nn.Sequential(network, nn.Flatten()), (1, samples))
    config = folder / "birds.toml"
    config.write_text('task = "features"\nfeatures.kind = "waveform"')
    with pytest.raises(wavesmith.WavesmithError, match="does not say at what rate"):
        wavesmith.import_model(path, out=folder / "model", config=config)
    config.write_text(f"{config.read_text()}\nfeatures.sample_rate = {rate}")
    wavesmith.import_model(path, out=folder / "model", config=config)
    return network


@pytest.mark.parametrize(("rate", "seconds"), [(48_000, 3), (32_000, 5)])
def test_a_graph_hears_a_long_recording_at_its_own_rate(rate, seconds, tmp_path):
    network = imported_at(rate, seconds, tmp_path)
    wavesmith.export_model(tmp_path / "model", out=tmp_path / "exported")
    loudness = np.linspace(0.01, 0.2, 47 * rate)
    signal = (loudness * np.random.default_rng(0).standard_normal(47 * rate)).astype(np.float32)
    patches = torch.from_numpy(signal).unfold(0, rate * seconds, rate * seconds // 2)
    for folder in ("model", "exported"):
        model = wavesmith.load(tmp_path / folder)
        assert model.frame_seconds == seconds / 2
        np.testing.assert_allclose(
            model.features(signal, sample_rate=rate), network(patches)[..., 0].detach(), atol=1e-4
        )


def test_a_classifier_on_such_a_graph_hears_above_8_khz_under_auto_too(tmp_path):
    imported_at(32_000, 0.5, tmp_path)
    random = np.random.default_rng(0)
    for hertz, number in product((10_000, 14_000), range(12)):
        tone = 0.3 * np.sin(2 * np.pi * hertz * np.arange(32_000) / 32_000) + 0.003 * random.standard_normal(32_000)
        write_wav(tmp_path / f"tones/{hertz}/{number}.wav", tone, 32_000)
    options = {"init": tmp_path / "model", "settings": {"probe.copies": 0}}
    assert wavesmith.train("classifier", tmp_path / "tones", out=tmp_path / "run", steps=0, **options)["accuracy"] == 1
    assert read_model(tmp_path / "run").card.sample_rate == 32_000
    assert wavesmith.evaluate(tmp_path / "model", tmp_path / "tones")["accuracy"] == 1
    options["settings"] |= {"selection.encoders": [], "selection.from_scratch": False}
    result = wavesmith.train(
        "classifier", tmp_path / "tones", out=tmp_path / "auto", preset="auto", minutes=1, **options
    )
    assert result["accuracy"] == 1


@pytest.mark.parametrize("task", ["features", "speaker"])
def test_a_graph_on_mel_bands_keeps_the_rate_of_its_front_end(task, tmp_path):
    path = write(tmp_path / "mel.onnx", nn.Linear(8, 3), (1, 50, 8), free=1, sample_rate="32000")
    config = tmp_path / "mel.toml"
    config.write_text(f'task = "{task}"\n[features]\nkind = "mel"\nbands = 8\nhop = 320')
    with pytest.raises(wavesmith.WavesmithError, match="metadata gives a rate of 32000"):
        wavesmith.import_model(path, out=tmp_path / "model", config=config)
    config.write_text(f"{config.read_text()}\nsample_rate = 32000")
    wavesmith.import_model(path, out=tmp_path / "model", config=config)
    assert read_model(tmp_path / "model").card.sample_rate == 32_000
    if task == "features":
        assert len(wavesmith.load(tmp_path / "model").features(sweeps(2))) == 200

    card = json.loads((tmp_path / "model/model.json").read_text())
    as_format_2_stored_it = card | {"format": 2, "preprocessing": card["preprocessing"] | {"sample_rate": 16_000}}
    (tmp_path / "model/model.json").write_text(json.dumps(as_format_2_stored_it))
    assert read_model(tmp_path / "model").card.sample_rate == 32_000
