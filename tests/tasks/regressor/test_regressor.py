"""A regressor from training to use, on synthetic sensor files whose numbers lie in their pitch and their level."""

import csv
import io
import json

import numpy as np
import pytest
from fastapi import UploadFile

import wavesmith
from support import ROOT
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.serving.operations import Operations

RATE = 100
SMALL = {"encoder.channels": 16, "encoder.pooled": 16, "encoder.blocks": 1, "batch.size": 16, "validation.count": 1}
STORED = ROOT / "tests/stored/format-1/presets"


def write_sensors(folder, machines):
    random = np.random.default_rng(machines.start)
    rows = ["path;speed;swing;group"]
    for number in range(4 * machines.start, 4 * machines.stop):
        hertz = random.uniform(10, 30)
        swing = random.uniform(1e-8, 9e-8)
        wave = np.sin(2 * np.pi * hertz * np.arange(3 * RATE) / RATE) + random.normal(0, 0.2, 3 * RATE)
        np.save(folder / f"{number}.npy", 0.02 + swing * wave)
        speed = f"{60 * hertz:.1f} rpm".replace(".", ",") if number % 40 else ""
        rows.append(f"{number}.npy;{speed};{swing};m{number // 4}")
    (folder / "list.csv").write_text("\n".join(rows))
    return folder / "list.csv"


def train(data, out, column, **options):
    options = {"steps": 30, "settings": SMALL, "rate": RATE, "device": "cpu"} | options
    return wavesmith.train("regressor", data, out=out, label_column=column, **options)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_sensors(tmp_path_factory.mktemp("train"), range(25))


@pytest.fixture(scope="module")
def test_data(tmp_path_factory):
    return write_sensors(tmp_path_factory.mktemp("test"), range(30, 36))


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("speed")
    train(data, folder, "speed")
    return folder


def test_a_speed_is_learned_and_reported_in_its_unit(run, test_data, tmp_path, cli):
    code, output, _ = cli("evaluate", run, test_data, "--rate=100", "--predictions", tmp_path / "p.csv", "--json")
    result = json.loads(output)
    assert code == 0 and result["mae"] < result["baseline_mae"] / 3 and result["beats_baseline"]
    assert (result["unit"], result["recordings"], len(result["problems"])) == ("rpm", 23, 1)
    rows = rows_of(tmp_path / "p.csv")
    errors = [abs(float(row["predicted"]) - float(row["speed"][:-4].replace(",", "."))) for row in rows]
    assert np.mean(errors) == pytest.approx(result["mae"], abs=1e-3)
    page = (run / "report.html").read_text()
    assert "Predicted against true" in page and "true value (rpm)" in page and "Beats the mean" in page


def test_a_tiny_number_that_lies_in_the_level_is_cross_validated(data, tmp_path):
    result = train(data, tmp_path, "swing", folds=2, steps=3)
    assert result["mae"] < result["baseline_mae"] / 10 and result["coverage"] > 0.8
    rows = rows_of(tmp_path / "predictions.csv")
    assert all(float(row["predicted"]) == pytest.approx(float(row["label"]), rel=0.3, abs=0) for row in rows)
    assert len({(row["group"], row["fold"]) for row in rows}) == 25


def test_every_way_of_asking_gives_one_value(run, test_data, tmp_path):
    path = test_data.with_name("121.npy")
    model = wavesmith.load(run)
    estimate = model.predict(path, sample_rate=RATE)
    assert estimate.low < estimate.value < estimate.high
    wavesmith.export_model(run, out=tmp_path / "onnx")
    wavesmith.predict(tmp_path / "onnx", path.parent, out=tmp_path / "out.csv", rate=RATE, workers=1)
    row = rows_of(tmp_path / "out.csv")[1]
    assert list(row)[:4] == ["path", "value", "low", "high"] and row["path"] == "121.npy"
    np.savetxt(tmp_path / "a.csv", np.c_[np.arange(300) / RATE, np.load(path)], delimiter=",", header="time,x")
    route = next(route for route in Operations(model, None, None, 60).offered() if route.__name__ == "predict")
    others = [
        float(row["value"]),
        model.predict(np.load(path), sample_rate=RATE).value,
        model.predict(tmp_path / "a.csv").value,
        route(file=UploadFile(io.BytesIO(path.read_bytes())), rate=RATE).value,
    ]
    assert others == pytest.approx([estimate.value] * 4, abs=0.5)
    with pytest.raises(AudioError, match="states no sample rate"):
        model.predict(path)
    with pytest.raises(AudioError, match="needs recordings at 95 Hz"):
        model.predict(path, sample_rate=50)


def test_init_goes_on_from_the_same_number_and_a_probe_learns_another(run, data, tmp_path):
    first = json.loads((run / "model/model.json").read_text())["figures"]
    again = train(data, tmp_path / "again", "speed", init=run, steps=1, settings={})
    assert again["start"]["mae"] == pytest.approx(first["mae"], rel=1e-3)
    alone = {"output.spectrum_model": False}
    probed = train(data, tmp_path / "probe", "swing", init=run, preset="released", freeze=True, settings=alone)
    assert probed["mae"] < probed["baseline_mae"] / 5


def test_numbers_in_another_unit_are_refused(run, test_data):
    with pytest.raises(WavesmithError, match="in Hz, and the model's are in rpm"):
        wavesmith.evaluate(run, [{"path": test_data.with_name("121.npy"), "speed": "20 Hz"}], rate=RATE)


def test_predict_writes_a_classifiers_labels_and_refuses_a_speaker_model(new_words, tmp_path):
    for command in (wavesmith.predict, wavesmith.classify):
        command(STORED / "classifier-fast", new_words / "word0", out=tmp_path / f"{command.__name__}.csv", workers=1)
    assert rows_of(tmp_path / "predict.csv") == rows_of(tmp_path / "classify.csv") != []
    with pytest.raises(WavesmithError, match="is a speaker model, and predict needs"):
        wavesmith.predict(STORED / "speaker-ecapa", new_words, out=tmp_path / "no.csv")
