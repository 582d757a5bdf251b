import json
import runpy
import sys

import numpy as np
import pytest

import wavesmith
from support import ROOT
from wavesmith import plugins
from wavesmith.audio.synthetic import Voice, write_wav

EXAMPLE = ROOT / "examples/own_parts.py"
OWN = {"encoder.kind": "custom", "encoder.name": "recurrent", "encoder.size": 8, "batch.size": 8}


@pytest.fixture(autouse=True)
def _nothing_registered(monkeypatch):
    monkeypatch.setattr(plugins, "ENCODERS", {})
    monkeypatch.setattr(plugins, "TASKS", {})


def test_the_example_learns_its_task_and_exports(cli, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    rows = {}
    run = tmp_path / "run"
    for number in range(80):
        voice = Voice.draw(random)
        write_wav(tmp_path / f"{number}.wav", voice.speak(1, random))
        rows[f"{number}.wav"] = np.log2(voice.pitch_hz / 140)
    data = tmp_path / "pitch.csv"
    data.write_text("path,label\n" + "\n".join(f"{k},{v}" for k, v in rows.items()))
    monkeypatch.setattr(sys, "argv", ["", str(data), str(run)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    figures = json.loads((run / "model/model.json").read_text())["figures"]
    assert figures["loss"] < 0.5 * np.abs(list(rows.values())).mean()
    wavesmith.export_model(run, out=tmp_path / "onnx")
    own, exported = (wavesmith.load(folder).predict(tmp_path / "0.wav") for folder in (run, tmp_path / "onnx"))
    assert exported == pytest.approx(own, abs=1e-4) and (run / "report.html").exists()

    plugins.TASKS.clear()
    code, _, error = cli("evaluate", run, data)
    assert code == 2 and "--plugin" in error
    assert cli("--plugin", EXAMPLE, "evaluate", run, data)[0] == 0


@pytest.mark.parametrize(("task", "processes"), [("classifier", 2), ("pretrain", 1), ("speaker", 1)])
def test_an_own_encoder_serves_the_built_in_tasks(words, voices, tmp_path, task, processes):
    runpy.run_path(str(EXAMPLE))
    data, changes = (voices, {"backend.crops": 60}) if task == "speaker" else (words, {})
    changes |= {"data.validation_chunks": 8} if task == "pretrain" else {}
    wavesmith.train(task, data, out=tmp_path, steps=2, settings=OWN | changes, processes=processes, device="cpu")
    model = wavesmith.load(tmp_path)
    runtime = getattr(model, "_runtime", None) or model._reader.runtime
    samples = np.random.default_rng(0).normal(0, 0.1, (2, 8000)).astype(np.float32)
    alone = runtime(samples[1:, :4000], np.array([4000]))[0]
    np.testing.assert_allclose(runtime(samples, np.array([8000, 4000]))[1, : len(alone)], alone, atol=1e-4)
