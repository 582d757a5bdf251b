"""The --init model is validated at step 0, and is kept unless it is beaten."""

import json

import numpy as np
import pytest

import wavesmith
from support import SMALL_BASECALLER, SMALL_CLASSIFIER, weights_in


def validations(run):
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["kind"] == "validation"]


def test_a_start_that_training_ruins_is_kept(basecaller_run, chunks, cli, tmp_path):
    ruinous = ["--set=optimiser.rate=3", f"--set=batch.size={SMALL_BASECALLER['batch.size']}"]
    code, output, error = cli(
        "train", "basecaller", chunks, "--init", basecaller_run, "--out", tmp_path, "--steps=4", "--json", *ruinous
    )
    result = json.loads(output)
    assert code == 0 and (result["best_step"], result["steps"]) == (0, 4)
    assert (
        result["median_accuracy"] == result["start"]["median_accuracy"] > validations(tmp_path)[-1]["median_accuracy"]
    )
    kept = weights_in(tmp_path)
    assert all(np.array_equal(kept[name], array) for name, array in weights_in(basecaller_run).items())
    assert "did not beat the starting model" in error and "No gain" in (tmp_path / "report.html").read_text()


def test_the_gain_is_reported_and_a_longer_run_validates_the_start_once(words, tmp_path):
    wavesmith.train("classifier", words, out=tmp_path / "first", steps=2, settings=SMALL_CLASSIFIER)
    assert [record["step"] for record in validations(tmp_path / "first")] == [2]
    for steps in (20, 40):
        result = wavesmith.train("classifier", words, out=tmp_path / "second", steps=steps, init=tmp_path / "first")
    assert [record["step"] for record in validations(tmp_path / "second")] == [0, 20, 40]
    assert result["loss"] < result["start"]["loss"] == pytest.approx(validations(tmp_path / "second")[0]["loss"])
    assert "What training bought" in (tmp_path / "second/report.html").read_text()
