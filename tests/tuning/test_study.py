import csv
import json
import subprocess
import time

import pytest

import wavesmith
from support import COMMAND, SMALL_CLASSIFIER, set_flags
from wavesmith.engine.recipe import Monitor
from wavesmith.errors import Diverged, WavesmithError
from wavesmith.models.store import read_model
from wavesmith.tuning.space import Range, parse_space
from wavesmith.tuning.study import Study


def test_ranges_as_users_write_them():
    ranges = parse_space({"a": "1e-4:0.1:log", "b": "1:8", "c": "adamw, muon", "d": "[1,2],[3]", "e": "", "f": 0.5})
    assert ranges == {
        "a": Range([1e-4, 0.1], "log"),
        "b": Range([1, 8], "linear"),
        "c": Range(["adamw", "muon"], "choice"),
        "d": Range([[1, 2], [3]], "choice"),
        "f": Range([0.5], "choice"),
    }


@pytest.mark.parametrize(
    "entry",
    [
        "optimiser.rat=1:2",
        "optimiser.rate=2:1",
        "optimiser.rate=0:1:log",
        "optimiser.rate=-1:1",
        "rate",
        "budget.steps=1:9",
    ],
)
def test_a_wrong_range_is_refused_before_any_trial(cli, words, tmp_path, entry):
    code, _, error = cli("tune", "classifier", words, "--out", tmp_path / "study", "--trials=2", "--search", entry)
    assert code == 2 and entry.partition("=")[0] in error and not (tmp_path / "study").exists()


def test_bad_trials_are_pruned_and_a_bug_is_loud(speaker_run, tmp_path):
    bug = []

    def train(values, folder, observer):
        if not folder.exists():
            folder.symlink_to(speaker_run)
        if bug:
            raise bug.pop()
        x = values.get("x", 0.7)
        if x > 0.85:
            raise Diverged("too high")
        for progress in (0.25, 0.5, 0.75, 1):
            observer.validated(0, progress, {"error": (x - 0.3) ** 2}, None)
        return {"error": (x - 0.3) ** 2}

    question = {"task": "toy", "settings": {"training": {"seed": 0}}}
    ranges = parse_space({"x": "0.0:1.0", "y": "0.0:1.0"})
    study = Study(tmp_path, question, ranges, Monitor("error", False), train, json.dumps)
    study.run(3)
    for error in (ZeroDivisionError(), WavesmithError("bad input")):
        bug.append(error)
        with pytest.raises(type(error)):
            study.run(25)
    result = study.run(25)
    assert {trial["ending"] for trial in result["trials"]} == {"complete", "pruned", "diverged"}
    assert len(result["trials"]) == 25 and result["best"]["settings"]["x"] == pytest.approx(0.3, abs=0.05)
    mattered = (tmp_path / "report.html").read_text().partition("Which settings mattered")[2]
    assert mattered.index("<th>x</th>") < mattered.index("<th>y</th>")


def test_workers_share_a_study_that_survives_a_kill(cli, words, tmp_path):
    study = tmp_path / "study"
    flags = set_flags(SMALL_CLASSIFIER | {"optimiser.rate": 1e-7, "checkpoints.every_seconds": 0})
    tune = [
        "tune",
        "classifier",
        words,
        "--out",
        study,
        "--trials=5",
        "--steps=25",
        "--search=encoder.blocks=1:3",
        *flags,
    ]
    victim, survivor = (
        subprocess.Popen([*COMMAND, *tune], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) for _ in range(2)
    )
    while not list(study.glob("trials/002/checkpoints/*.pt")):
        assert survivor.poll() is None or victim.poll() is None
        time.sleep(0.01)
    victim.kill()
    victim.wait()
    assert survivor.wait(200) == 0
    with (study / "journal.log").open("a") as journal:
        journal.write('{"op_code": 5, "cut sho')
    code, output, _ = cli(*tune, "--json")
    trials = json.loads(output)["trials"]
    best = json.loads(output)["best"]
    assert code == 0 and [trial["ending"] for trial in trials] == ["complete"] * 5
    assert len({str(trial["settings"]) for trial in trials}) == 5 and best["value"] < trials[0]["value"]
    assert [int(row["parameters"]) for row in csv.DictReader((study / "trials.csv").read_text().splitlines())] == [
        t["parameters"] for t in trials
    ]
    assert read_model(study).card.figures["loss"] == best["value"]
    again = wavesmith.train("classifier", words, out=tmp_path / "run", config=study / "best.toml", steps=25)
    assert again["loss"] == pytest.approx(best["value"], rel=0.05)
    assert "settings.training.seed" in cli(*tune, "--seed=4")[2]
