"""Other tools' checkpoints, rebuilt here from their descriptions. benchmarks/parity.py runs the real packages."""

import json
import os
import pickle
import shutil
from pathlib import Path

import librosa
import numpy as np
import pytest
import scipy.signal
import torch
import torch.nn.functional as F
from torch import nn

import wavesmith
from support import seeded_weights, sweeps
from wavesmith.audio.synthetic import Voice
from wavesmith.models.store import read_model
from wavesmith.workflows.load import open_runtime

RANDOM = np.random.default_rng(0)
SPEECH = Voice.draw(RANDOM).speak(1.3, RANDOM).astype(np.float16).astype(np.float32)
PADDLE_YAML = """
augment: True
batch_size: 4
num_workers: 2
chunk_duration: 0.5
sr: 16000
n_mels: 24
window_size: 320
hop_size: 160
model:
  input_size: 24
  channels: [16, 16, 16, 16, 48]
  kernel_sizes: [5, 3, 3, 3, 1]
  dilations: [1, 2, 2, 2, 1]
  attention_channels: 8
  lin_neurons: 12
epochs: 1
learning_rate: 1e-8
max_lr: 1e-3
step_size: 140000
margin: 0.1
"""


def unsettled(module):
    torch.manual_seed(0)
    for name, tensor in module.state_dict().items():
        if "running" in name:
            tensor.uniform_(0.5, 1.5)
    return module.eval()


def ge2e_state(prefix=""):
    torch.manual_seed(0)
    state = nn.ModuleDict({"lstm": nn.LSTM(40, 16, 2), "linear": nn.Linear(16, 8)}).state_dict()
    state |= {"similarity_weight": torch.ones(1), "similarity_bias": torch.ones(1)}
    return {
        "step": 7,
        "model_state": {prefix + k: v for k, v in state.items()},
        "optimizer_state": {"lr": np.float64(1)},
    }


def test_ge2e_imports_the_same_under_data_parallel_and_is_honest_about_calibration(tmp_path, cli, voices):
    for name, prefix in (("a", ""), ("b", "module.")):
        (tmp_path / name).mkdir()
        torch.save(ge2e_state(prefix), tmp_path / name / "encoder.pt")
        assert "GE2E" in cli("import", tmp_path / name, "--out", tmp_path / f"{name}-model")[1]
    a, b = (wavesmith.load(tmp_path / f"{name}-model") for name in "ab")
    np.testing.assert_array_equal(a.embed(SPEECH), b.embed(SPEECH))
    code, output, error = cli("verify", tmp_path / "a-model", *sorted(voices.rglob("*.wav"))[:2], "--json")
    assert code == 0 and '"same": null' in output and "not calibrated" in error
    assert "cohort" in cli("evaluate", tmp_path / "a-model", voices, "--norm=s")[2]

    wavesmith.train("speaker", voices, out=tmp_path / "run", init=tmp_path / "a-model", steps=0)
    calibrated = wavesmith.load(tmp_path / "run")
    np.testing.assert_allclose(calibrated.embed(SPEECH), a.embed(SPEECH), atol=1e-6)
    assert 0 < calibrated.verify(*sorted(voices.rglob("*.wav"))[:2]).probability < 1


def recorded(name):
    """A publisher's weights, and what its own code made of them, by the seconds of the signal."""
    content = json.loads((Path(__file__).parent / f"recorded/{name}.json").read_text())
    weights = {key: torch.from_numpy(array) for key, array in seeded_weights(content["shapes"]).items()}
    return weights, {float(seconds): np.array(output) for seconds, output in content["outputs"].items()}


def test_speechbrains_ecapa_gives_speechbrains_embedding(tmp_path):
    weights, outputs = recorded("speechbrain")
    torch.save(weights, tmp_path / "embedding_model.ckpt")
    assert "SpeechBrain" in wavesmith.import_model(tmp_path, out=tmp_path / "model")["format"]
    for seconds, output in outputs.items():
        found = wavesmith.load(tmp_path / "model").embed(sweeps(seconds))
        np.testing.assert_allclose(found, output / np.linalg.norm(output), atol=2e-4)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_paddlespeech_with_its_yaml(tmp_path, protocol):
    """Its network is SpeechBrain's, which is checked above. Its names and its front end are its own."""
    weights, _ = recorded("speechbrain")
    state = {
        "backbone." + name.replace("running_mean", "_mean").replace("running_var", "_variance"): tensor.numpy()
        for name, tensor in weights.items()
    }
    state |= {"weight": np.zeros((12, 5), np.float32), "StructuredToParameterName@@": {"weight": "w_0"}}
    (tmp_path / "model.pdparams").write_bytes(pickle.dumps(state, protocol))
    (tmp_path / "conf.yaml").write_text(PADDLE_YAML.replace("1, 2, 2, 2, 1", "1, 2, 3, 4, 1"))
    wavesmith.import_model(tmp_path, out=tmp_path / "model", config=tmp_path / "conf.yaml")
    torch.save(weights, tmp_path / "embedding_model.ckpt")
    wavesmith.import_model(tmp_path / "embedding_model.ckpt", out=tmp_path / "speechbrain")
    network = open_runtime(read_model(tmp_path / "speechbrain"), "cpu").network

    options = {"n_fft": 320, "hop_length": 160, "n_mels": 24, "fmin": 50, "pad_mode": "reflect"}
    power = librosa.feature.melspectrogram(y=SPEECH / abs(SPEECH).max(), sr=16000, **options).T
    decibels = librosa.power_to_db(power, top_db=None)
    expected = F.normalize(network.embed_features(torch.tensor(decibels - decibels.mean(0)).float()[None]))[0]
    np.testing.assert_allclose(wavesmith.load(tmp_path / "model").embed(SPEECH), expected.detach(), atol=2e-4)


def test_training_takes_paddlespeechs_yaml(tmp_path, voices, cli):
    config = tmp_path / "conf.yaml"
    config.write_text(PADDLE_YAML)
    arguments = ("train", "speaker", voices, "--out", tmp_path / "run", "--config", config, "--steps=1")
    code, _, error = cli(*arguments, "--set=backend.crops=16")
    settings = read_model(tmp_path / "run").card.settings
    assert code == 0 and "not used: num_workers" in error
    assert (settings["encoder"]["kind"], settings["encoder"]["channels"], settings["loss"]["margin"]) == (
        "ecapa",
        16,
        0.1,
    )
    assert settings["schedule"]["floor"] == pytest.approx(1e-5) and settings["optimiser"]["rate"] == 1e-3
    for text, cause in (("[5, 3, 3", "[7, 3, 3"), "kernel_sizes"), (("True", "!!python/name:os.system"), "plain YAML"):
        config.write_text(PADDLE_YAML.replace(*text))
        code, _, error = cli(*arguments)
        assert code == 2 and cause in error and "conf.yaml" in error


@pytest.mark.parametrize(("cell", "both"), [(nn.LSTM, True), (nn.GRU, False), (nn.RNN, True)])
def test_deepspeech(tmp_path, cell, both):
    convolutions = [nn.Conv2d(1, 32, (41, 11), 2, (20, 5)), nn.Conv2d(32, 32, (21, 11), (2, 1), (10, 5))]
    parts = {
        "conv.seq_module": nn.Sequential(
            *(m for c in convolutions for m in (c, nn.BatchNorm2d(32), nn.Hardtanh(0, 20)))
        ),
        "rnns.0.rnn": cell(1312, 8, bidirectional=both),
        "rnns.1.batch_norm.module": nn.BatchNorm1d(8),
        "rnns.1.rnn": cell(8, 8, bidirectional=both),
        "fc.0.module": nn.Sequential(nn.BatchNorm1d(8), nn.Linear(8, 3, bias=False)),
    } | ({} if both else {"lookahead.0.conv": nn.Conv1d(8, 8, 20, groups=8, bias=False)})
    state = {f"{prefix}.{k}": v for prefix, part in parts.items() for k, v in unsettled(part).state_dict().items()}
    audio = {"sample_rate": 16000, "window_size": 0.02, "window_stride": 0.01, "window": "hann"}
    torch.save({"state_dict": state, "labels": ["a", "b", 7], "audio_conf": audio}, tmp_path / "best.pth")

    spectrum = librosa.stft(SPEECH, n_fft=320, hop_length=160, window=scipy.signal.windows.hann, pad_mode="reflect")
    x = torch.from_numpy(np.log1p(abs(spectrum)))
    x = parts["conv.seq_module"](((x - x.mean()) / x.std())[None, None])[0].flatten(0, 1).T
    x = parts["rnns.0.rnn"](x)[0].view(len(x), -1, 8).sum(1)
    x = parts["rnns.1.rnn"](parts["rnns.1.batch_norm.module"](x))[0].view(len(x), -1, 8).sum(1)
    x = x if both else parts["lookahead.0.conv"](F.pad(x.T, (0, 19))).T.clamp(0, 20)
    expected = dict(zip(["a", "b", "7"], parts["fc.0.module"](x[-1:])[0].softmax(0).tolist(), strict=True))
    wavesmith.import_model(tmp_path / "best.pth", out=tmp_path / "model")
    wavesmith.export_model(tmp_path / "model", out=tmp_path / "exported")
    for folder in ("model", "exported"):
        assert wavesmith.load(tmp_path / folder).classify(SPEECH).probabilities == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["deepspeech-V2.1.pth", "deepspeech-V3.0.ckpt"])
def test_deepspeechs_config_objects_are_read_as_data(tmp_path, name):
    """Its own code saved the files, and gave the probabilities."""
    path = Path(__file__).parent / "recorded" / name
    shutil.copy(path, tmp_path)
    wavesmith.import_model(tmp_path, out=tmp_path / "model")
    expected = json.loads(path.with_suffix(".json").read_text())
    assert wavesmith.load(tmp_path / "model").classify(sweeps()).probabilities == pytest.approx(expected, abs=1e-5)


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("name", ["encoder.pt", "model.pdparams"])
def test_a_pickle_that_would_run_code_is_refused(tmp_path, cli, name):
    content = {"model_state": MakesFolder(tmp_path / "ran")}
    torch.save(content, tmp_path / name) if name.endswith(".pt") else (tmp_path / name).write_bytes(
        pickle.dumps(content)
    )
    code, _, error = cli("import", tmp_path / name, "--out", tmp_path / "model")
    assert code == 2 and name in error and "run code" in error
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_bad_checkpoints_are_named_and_nothing_is_overwritten(tmp_path, cli, speaker_run):
    path = tmp_path / "encoder.pt"
    whole = ge2e_state()
    state = whole["model_state"]
    for content, cause in (
        ({"fc.weight": torch.ones(2)}, "is not a checkpoint of"),
        ([1, 2], "is not a checkpoint of"),
        (state | {"linear.bias": torch.ones(3)}, "do not fit"),
        (state | {"linear.weight": torch.ones(3)}, "encoder.pt"),
        (state | {"linear.bias": torch.full((8,), torch.nan)}, "not finite"),
    ):
        torch.save(content, path)
        code, _, error = cli("import", path, "--out", tmp_path / "model")
        assert code == 2 and cause in error and "encoder.pt" in error
    torch.save(whole, path)
    assert "belongs to the files of a model" in cli("import", path, "--out", speaker_run / "model")[2]
    path.write_bytes(path.read_bytes()[:2000])
    assert "damaged" in cli("import", path, "--out", tmp_path / "model")[2] and not (tmp_path / "model").exists()
