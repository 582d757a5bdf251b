"""What earlier releases wrote must open whole. tests/stored/format-N is never written again."""

import json
import shutil
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from wavesmith.tasks.classifier import presenter

STORED = Path(__file__).parent / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
CALL = (STORED / "basecaller-call.txt").read_text().strip()
SIGNAL = 0.3 * np.sin(np.arange(6000) ** 1.3 / 40)


@pytest.mark.parametrize("name", ["speaker", "classifier", "pretrain", "basecaller", "exported", "run", "study"])
def test_a_stored_model_gives_its_old_output(name):
    model = wavesmith.load(STORED / name, device="cpu")
    match model.task:
        case "speaker":
            output = model.embed(SIGNAL)
        case "classifier":
            output = list(model.classify(SIGNAL).probabilities.values())
        case "pretrain":
            output = model.features(SIGNAL).mean(0)
        case _:
            output = [model.call(90 + 40 * SIGNAL).sequence.count(base) / 1000 for base in "ACGT"]
            assert SequenceMatcher(None, model.call(90 + 40 * SIGNAL).sequence, CALL, autojunk=False).ratio() > 0.98
    assert output == pytest.approx(EXPECTED[name], abs=5e-3)


def test_a_stored_run_resumes_on_its_stored_corpus(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    assert "Accuracy" in wavesmith.report(run).read_text()
    figures = wavesmith.train("classifier", STORED / "corpus", out=run, steps=12, settings=EXPECTED["settings"])
    steps = [json.loads(line)["step"] for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert figures["steps"] == 12 and steps == [1, 6, 6, 10, 12, 12]


def test_a_figure_that_was_stored_without_an_interval_is_shown_without_one():
    figures = json.loads((STORED / "classifier/model.json").read_text())["figures"]
    common, rare = list(figures["classes"].values())[:2]
    common["support"] = 3 * rare["support"]  # uneven classes lead with the balanced accuracy
    first = presenter.text(figures).splitlines()[0]
    assert first.startswith("Balanced accuracy") and first.count("%") == 1


def test_a_stored_study_is_extended(tmp_path):
    study = shutil.copytree(STORED / "study", tmp_path / "study")
    result = wavesmith.tune(
        "classifier", STORED / "corpus", out=study, trials=3, steps=2, settings=EXPECTED["settings"]
    )
    assert [trial["value"] for trial in result["trials"][:2]] == EXPECTED["trials"] and result["trials"][2]["value"]
