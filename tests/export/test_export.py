import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import wavesmith
from support import ROOT, TINY
from wavesmith.export import exporter
from wavesmith.export.graph import trace
from wavesmith.export.int8 import Form, Quantiser
from wavesmith.export.parity import distortion, outputs_of
from wavesmith.export.sensitivity import Planner
from wavesmith.inference.onnx_runtime import OnnxRuntime
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.settings import updated
from wavesmith.tasks.classifier.network import ClassifierNetwork
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.registry import find_task
from wavesmith.tasks.speaker.network import SpeakerNetwork
from wavesmith.tasks.speaker.settings import SpeakerSettings

TDNN = {"encoder.channels": 128, "encoder.blocks": 2, "encoder.pooled": 32}
NETWORKS = [
    ("speaker", "fast", TDNN),
    ("speaker", "ecapa", {"encoder.channels": 80, "features.range_db": 30, "features.peak_level": True}),
    ("speaker", "ge2e", {"encoder.hidden": 80, "encoder.layers": 2}),
    ("speaker", "ge2e", {"encoder.hidden": 16, "encoder.window": 0}),
    ("classifier", "fast", TDNN),
    ("classifier", "deepspeech2-small", {"encoder.hidden": 32, "encoder.cell": "gru", "encoder.bidirectional": False}),
]


@pytest.mark.parametrize(("task", "preset", "changes"), NETWORKS)
def test_a_graph_has_free_batch_and_length_in_float_and_in_int8(task, preset, changes):
    torch.manual_seed(0)
    kind = SpeakerSettings if task == "speaker" else ClassifierSettings
    settings = updated(kind(**find_task(task).training().preset(preset)), changes)
    network = SpeakerNetwork(settings) if task == "speaker" else ClassifierNetwork(settings, 5)
    batches = [
        np.random.default_rng(n).normal(0, 0.3, (n, length)).astype("f4")
        for n, length in ((1, 1600), (2, 50_021), (3, 8000))
    ]
    for _ in range(30):
        network(torch.from_numpy(batches[2]))  # so that batch-norm is no identity
    graph = trace(network.eval(), np.resize(batches[0], 30_011))
    expected = outputs_of(TorchRuntime(network, torch.device("cpu")), batches)
    assert distortion(outputs_of(OnnxRuntime(graph), batches), expected) < 1e-6
    quantiser = Quantiser(graph, [row for batch in batches for row in batch])
    small = quantiser.build({layer: quantiser.forms(layer)[0] for layer in quantiser.sizes})
    assert 0 < distortion(outputs_of(OnnxRuntime(small), batches), expected) < 0.2
    assert len(small) < len(graph) - 2.5 * sum(quantiser.sizes.values())


class OneDelicateLayer(torch.nn.Module):
    """The first layer's inputs differ by orders of magnitude, as mel powers do, and its weights undo that."""

    def __init__(self):
        super().__init__()
        self.gains = torch.logspace(0, 4, 256)
        self.delicate = torch.nn.Linear(256, 256)
        self.robust = torch.nn.Linear(256, 256)
        self.delicate.weight.data /= self.gains

    def forward(self, signal, lengths=None):
        return self.robust(self.delicate(signal.view(signal.shape[0], -1, 256) * self.gains).tanh())


def test_the_layer_that_needs_float_is_found_by_measuring():
    torch.manual_seed(0)
    examples = list(np.random.default_rng(0).normal(size=(8, 2560)).astype("f4"))
    quantiser = Quantiser(trace(OneDelicateLayer().eval(), examples[0]), examples)
    assert Planner(quantiser, examples).plan(4e-3) == {"/delicate/MatMul": Form.FLOAT, "/robust/MatMul": Form.INTEGER}


@pytest.fixture(scope="module")
def exported(speaker_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    return folder, wavesmith.export_model(speaker_run, out=folder)


def test_a_run_is_checked_on_its_own_data_and_scores_the_same(exported, speaker_run, new_voices):
    folder, report = exported
    assert report["stages"]["float"]["metric"] == pytest.approx(report["stages"]["source"]["metric"], abs=1e-3)
    before, after = (wavesmith.load(model).evaluate(new_voices, norm="s") for model in (speaker_run, folder))
    assert after["eer"] == pytest.approx(before["eer"], abs=1e-3)


def test_commands_on_an_export_never_import_torch(exported, voices, tmp_path):
    settings = {key: TINY[key] for key in ("encoder.channels", "encoder.pooled")}
    wavesmith.train("classifier", voices, out=tmp_path / "run", steps=5, settings=settings)
    wavesmith.export_model(tmp_path / "run", out=tmp_path / "classifier", data=voices)
    commands = [
        ["verify", exported[0], *sorted(voices.rglob("*.wav"))[:2]],
        ["embed", exported[0], voices, "--out", tmp_path / "e.npz"],
        ["classify", tmp_path / "classifier", voices, "--out", tmp_path / "c.csv"],
        *(["evaluate", model, voices] for model in (exported[0], tmp_path / "classifier")),
    ]
    script = "import json, sys; from wavesmith.cli.main import main; "
    script += "sys.exit(any(map(main, json.loads(sys.argv[1]))) or 'torch' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script, json.dumps(commands, default=str)], capture_output=True)
    assert result.returncode == 0, result.stderr


def test_the_manuals_bare_onnxruntime_example(exported, speaker_run, tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(import numpy.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)
    shutil.copytree(exported[0], tmp_path / "deployed")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    np.testing.assert_allclose(names["output"][0], wavesmith.load(speaker_run).embed(names["signal"][0]), atol=5e-3)


def test_int8_is_smaller_and_prints_the_comparison(exported, voices, tmp_path, cli):
    code, output, _ = cli("export", exported[0], "--out", tmp_path, "--int8", "--data", voices)
    assert code == 0 and all(word in output for word in ("source", "int8", "MB", "eer", "kept in float"))
    assert (tmp_path / "model.onnx").stat().st_size < 0.8 * (exported[0] / "model.onnx").stat().st_size
    assert "already int8" in cli("export", tmp_path, "--out", tmp_path / "again")[2]


@pytest.mark.parametrize("int8", [False, True])
def test_a_degraded_export_is_not_written(speaker_run, tmp_path, monkeypatch, cli, int8):
    def damaged(network, example):
        network.backend.mean += 1
        return trace(network, example)

    if int8:
        monkeypatch.setattr("wavesmith.export.int8._STORED_LIMIT", 1)
    else:
        monkeypatch.setattr(exporter, "trace", damaged)
    code, _, error = cli("export", speaker_run, "--out", tmp_path / "out", *["--int8"] * int8)
    assert code == 2 and "degraded" in error and not (tmp_path / "out").exists()


def test_mistakes_are_named(exported, speaker_run, voices, tmp_path, cli):
    model = shutil.copytree(speaker_run / "model", tmp_path / "model")
    assert "--data" in cli("export", model, "--out", tmp_path / "a", "--int8")[2]
    assert "synthetic input only" in cli("export", model, "--out", tmp_path / "a")[2]
    assert "holds other work" in cli("export", model, "--out", speaker_run)[2]
    assert "cannot be trained" in cli("train", "speaker", voices, "--init", exported[0], "--out", tmp_path / "b")[2]
    (tmp_path / "a/evaluation.safetensors").unlink()
    assert cli("embed", tmp_path / "a", voices, "--out", tmp_path / "e.npz")[0] == 0
    (tmp_path / "a/model.onnx").write_bytes((exported[0] / "model.onnx").read_bytes()[:999])
    code, _, error = cli("embed", tmp_path / "a", voices, "--out", tmp_path / "e.npz")
    assert code == 2 and "model.onnx: is damaged" in error
