import csv
import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from sklearn.metrics import roc_auc_score

import wavesmith
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model
from wavesmith.tasks.anomaly.demo import WHINE_HZ, pump_sound, write_pump
from wavesmith.tasks.anomaly.picture import where_unusual
from wavesmith.tasks.anomaly.spectra import NormalSpectra
from wavesmith.workflows.load import open_runtime


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pump")
    write_pump(folder / "train", {"normal": 24, "knock": 2}, 0, seconds=1)
    write_pump(folder / "test", {"normal": 16, "whine": 4, "knock": 4}, 1, seconds=1)
    wavesmith.train("anomaly", folder / "train", out=folder / "run", init="spectrum")
    return folder


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_it_finds_faults_that_loudness_does_not(home, cli, tmp_path):
    figures = json.loads(cli("evaluate", home / "run", home / "test", "--json", "--predictions", tmp_path / "p.csv")[1])
    rows = read_csv(tmp_path / "p.csv")
    truth = [row["label"] != "normal" for row in rows]
    levels = [read_audio(home / "test" / row["path"]).astype(float).std() for row in rows]
    assert figures["roc_auc"] == pytest.approx(roc_auc_score(truth, [float(row["score"]) for row in rows]))
    assert figures["baselines"]["loudness"] == pytest.approx(roc_auc_score(truth, levels), abs=0.01)
    assert figures["roc_auc"] == figures["sensitivity"] == 1 and figures["false_alarm_rate"] <= 2 / 16
    assert figures["views"]["--init spectrum"] > 0.9 and figures["warnings"] == []
    assert read_model(home / "run").card.figures["normal"] == 24  # The two knocks were left out of training.
    assert "It is most unusual between" in (home / "run/report.html").read_text()


def test_it_admits_to_finding_nothing(home, cli, tmp_path):
    write_pump(tmp_path, {"fine": 8, "inaudible": 8}, 2, seconds=1)
    code, _, errors = cli("evaluate", home / "run", tmp_path)
    assert code == 2 and "--normal" in errors and "fine" in errors
    assert "Found nothing" in cli("evaluate", home / "run", tmp_path, "--normal", "Fine")[1]


def test_training_recordings_in_a_test_are_a_leak(home):
    assert wavesmith.load(home / "run").evaluate(home / "train")["warning_kinds"] == ["leak"]


def test_a_long_recording_is_scored_whole_and_by_windows(home, cli, tmp_path):
    random = np.random.default_rng(3)
    sounds = [pump_sound("knock" if second == 7 else "normal", 1, random) for second in range(10)]
    write_wav(tmp_path / "in/long.wav", np.concatenate(sounds))
    write_wav(tmp_path / "in/stopped.wav", np.zeros(16_000))
    assert cli("predict", home / "run", tmp_path / "in", "--out", tmp_path / "whole.csv")[0] == 0
    assert [row["anomalous"] for row in read_csv(tmp_path / "whole.csv")] == ["True", "True"]
    cli("predict", home / "run", tmp_path / "in/long.wav", "--window", 1, "--out", tmp_path / "windows.csv")
    strangest = max(read_csv(tmp_path / "windows.csv"), key=lambda row: float(row["score"]))
    assert (float(strangest["start"]), float(strangest["end"]), strangest["anomalous"]) == (7, 8, "True")


def test_a_clip_scores_the_same_alone_in_a_batch_and_exported(home, tmp_path):
    random = np.random.default_rng(4)
    lengths = np.array([16_000, 9001, 1700])
    batch = np.stack([pump_sound("normal", 1, random) for _ in lengths]).astype(np.float32)
    runtime = open_runtime(read_model(home / "run"), "cpu")
    wavesmith.export_model(home / "run", out=tmp_path / "deployed")
    session = onnxruntime.InferenceSession(tmp_path / "deployed/model.onnx")
    for row, length, together in zip(batch, lengths, runtime(batch, lengths), strict=True):
        alone = runtime.network(torch.from_numpy(row[None, :length]))[0].numpy()
        np.testing.assert_allclose(together, alone, atol=0.02)
        np.testing.assert_allclose(session.run(None, {"signal": row[None, :length]})[0][0], alone, atol=0.02)


def test_the_report_places_a_short_whine():
    random = np.random.default_rng(5)
    spectra = NormalSpectra.of([pump_sound("normal", 2, random) for _ in range(8)], np.arange(8), 16_000)
    sound = pump_sound("normal", 2, random)
    sound[16_000:24_000] += 0.03 * np.sin(2 * np.pi * WHINE_HZ * np.arange(8000) / 16_000)
    words = where_unusual(spectra.explain(sound, 16_000) | {"start": 10, "end": 12}).replace(",", "").split()
    low, high, first, last = (float(words[words.index(word) + 1]) for word in ("between", "and", "from", "to"))
    assert WHINE_HZ - 300 < 1000 * low <= WHINE_HZ <= 1000 * high < WHINE_HZ + 300
    assert (first, last) == pytest.approx((11, 11.5), abs=0.1)


def test_one_recording_is_enough_but_one_second_is_not(home, tmp_path):
    write_wav(tmp_path / "long/a.wav", pump_sound("normal", 10, np.random.default_rng(6)))
    result = wavesmith.train("anomaly", tmp_path / "long", out=tmp_path / "run", false_alarm=0.01)
    assert result["warning_kinds"] == ["few_recordings"] and result["stated_false_alarm_rate"] == 0.01
    (tmp_path / "short").mkdir()
    shutil.copy(home / "train/normal/synthetic000.wav", tmp_path / "short")
    with pytest.raises(WavesmithError, match="Add recordings"):
        wavesmith.train("anomaly", tmp_path / "short", out=tmp_path / "other")
