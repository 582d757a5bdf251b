"""Settings, and what a run folder accepts."""

import json
import shutil
import tomllib

import pytest

from support import TINY, set_flags
from toy import records
from wavesmith.engine.run_folder import RunFolder
from wavesmith.settings import check, read_toml
from wavesmith.tasks.speaker.settings import SpeakerSettings
from wavesmith.toml_writer import to_toml


@pytest.fixture
def run(speaker_run, tmp_path):
    return shutil.copytree(speaker_run, tmp_path / "run")


@pytest.fixture
def train(cli, voices, run):
    return lambda *flags, data=voices: cli("train", "speaker", data, "--out", run, *set_flags(TINY), *flags)


def test_the_same_command_again_changes_nothing(train, run):
    before = (run / "metrics.jsonl").read_text(), (run / "model/model.safetensors").read_bytes()
    for budget in (["--steps", 120], []):
        code, _, errors = train(*budget)
        assert code == 0 and "is finished" in errors
    assert before == ((run / "metrics.jsonl").read_text(), (run / "model/model.safetensors").read_bytes())


def test_a_larger_budget_extends_the_run(train, run):
    assert json.loads(train("--steps", 130, "--json")[1])["steps"] == 130
    assert records(run, "validation")[-1]["step"] == 130 == read_toml(run / "config.toml")["budget"]["steps"]


def test_other_changes_are_refused_by_name(train, new_voices):
    code, _, errors = train("--steps", 130, "--seed", 3, "--set", "loss.margin=0.35")
    assert code == 2 and "training.seed: 0 -> 3" in errors and "loss.margin" in errors and "--restart" in errors
    assert "budget.steps: 120 -> 5" in train("--steps", 5)[2]
    code, _, errors = train("--steps", 130, data=new_voices)
    assert code == 2 and "other training data" in errors


def test_a_model_without_checkpoints_is_not_overwritten(train, run):
    shutil.rmtree(run / "checkpoints")
    assert "no checkpoint to resume" in train("--steps", 130)[2] and records(run, "train")[-1]["step"] == 120


def test_data_may_move(train, voices, tmp_path):
    assert train("--steps", 121, data=shutil.copytree(voices, tmp_path / "moved"))[0] == 0


def test_restart_deletes_nothing(train, run):
    old = (run / "model/model.safetensors").read_bytes()
    assert train("--steps", 1, "--seed", 3, "--restart")[0] == 0
    assert (run.with_name("run.old-1") / "model/model.safetensors").read_bytes() == old
    assert records(run, "train")[-1]["step"] == 1


def test_one_command_at_a_time(train, run):
    with RunFolder(run).claimed(restart=False):
        code, _, errors = train("--restart")
    assert code == 2 and "another command" in errors and (run / "model").exists()


def test_foreign_folders_and_the_data_folder_are_left_alone(cli, voices, tmp_path):
    (tmp_path / "thesis.txt").touch()
    assert "holds other work" in cli("train", "speaker", voices, "--out", tmp_path, "--restart")[2]
    assert "inside the data folder" in cli("train", "speaker", voices, "--out", voices / "run")[2]
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"] and not (voices / "run").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "optimiser.rat=1"], "optimiser.rat: no such setting; did you mean optimiser.rate?"),
        (["--set", "optimiser.rate=-1"], "optimiser.rate: Input should be greater than 0"),
        (["--set", "encoder.channels=lots"], "encoder.channels:"),
        (["--set", "batch.speeds=[0.93]"], "multiples of 0.05"),
        (["--set", "augment.noise=0", "--set", "augment.noise_folder=x"], "would go unused"),
        (["--set", "rate"], "expected KEY=VALUE"),
        (["--minutes", "nan"], "--minutes nan"),
        (["--preset", "huge"], "Choose from"),
        (["--preset", "large-margin"], "--init"),
        (["--config", "missing.toml"], "missing.toml"),
    ],
)
def test_wrong_settings_exit_2_by_name(train, flags, message):
    code, _, errors = train(*flags)
    assert code == 2 and message in errors


@pytest.mark.parametrize("preset", ["fast", "ecapa", "ecapa-small"])
def test_printed_settings_read_back(cli, preset):
    text = cli("config", "speaker", "--preset", preset)[1]
    assert to_toml(check(SpeakerSettings, tomllib.loads(text), preset)) == text and "# The peak learning rate." in text


def test_a_runs_config_repeats_it(cli, voices, run, tmp_path):
    assert (
        cli("train", "speaker", voices, "--out", tmp_path / "b", "--config", run / "config.toml", "--device", "cpu")[0]
        == 0
    )
    assert (tmp_path / "b/model/model.safetensors").read_bytes() == (run / "model/model.safetensors").read_bytes()


def test_damaged_and_newer_models_are_refused(cli, run, new_voices):
    weights = run / "model/model.safetensors"
    card = run / "model/model.json"
    weights.write_bytes(weights.read_bytes()[:-9])
    assert "model.safetensors: is missing or damaged" in cli("evaluate", run, new_voices)[2]
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 99}))
    assert "newer Wavesmith" in cli("evaluate", run, new_voices)[2]
    assert "is not a run or model" in cli("evaluate", new_voices, new_voices)[2]
