"""No setting is silently useless, and none strands a run."""

import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest

import wavesmith
from support import NO_REFUSAL, ROOT, SMALL_CLASSIFIER, SMALL_PRETRAIN, asked_settings, set_flags, weights_in
from wavesmith.engine.schedules import Position
from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model
from wavesmith.settings import merge
from wavesmith.tasks.classifier import training as classifier_training

STORED = ROOT / "tests/stored/format-1/presets"
STARTS = ["speaker-ecapa", "speaker-ge2e", "classifier-deepspeech2", "pretrain-pase+", "number-fast"]
BRIEF = {
    "speaker": {"batch.size": 6, "batch.crop_seconds": 0.3, "backend.crops": 24, "backend.crop_seconds": 0.3},
    "classifier": {"batch.size": 4} | NO_REFUSAL,
    "pretrain": {"batch.size": 2, "batch.chunk_seconds": 0.5, "data.validation_chunks": 2},
    "number": {"batch.size": 4, "batch.crop_seconds": 0.3},
}


@pytest.fixture(autouse=True)
def _own_parts():
    runpy.run_path(str(ROOT / "examples/own_parts.py"))


def last_loss(run):
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [record["loss"] for record in records if record["kind"] == "train"][-1]


def test_american_spellings_are_accepted_and_hints_name_real_settings():
    settings = asked_settings(
        "speaker", overrides=({"optimizer.rate": 0.3, "augment.color_db": 2, "backend.method": "center"},)
    )
    assert (settings.optimiser.rate, settings.augment.colour_db, settings.backend.method) == (0.3, 2, "centre")
    for wrong in ("optimizer.lr", "optimiser.rat", "optimisr.rate"):
        with pytest.raises(WavesmithError, match=r"did you mean optimiser\.rate\?"):
            asked_settings("speaker", overrides=({wrong: 0.1},))


@pytest.mark.parametrize(
    ("task", "preset", "key", "value"),
    [
        ("speaker", "ecapa", "augment.noise", 0.5),
        ("speaker", "ge2e", "batch.balance", 1.0),
        ("speaker", "ecapa", "backend.dimensions", 8),
        ("pretrain", "pase+", "augment.noise", 0.5),
        ("pretrain", "fast", "attention.memory", 0.5),
        ("basecaller", "fast", "signal.mean", 90),
    ],
)
def test_a_setting_that_can_do_nothing_says_so(task, preset, key, value, capsys):
    asked_settings(task, preset=preset)
    assert "no effect" not in capsys.readouterr().err
    asked_settings(task, preset=preset, overrides=({key: value},))
    assert f"{key} has no effect" in capsys.readouterr().err


def test_refusals_name_what_the_user_typed(cli, words, tmp_path):
    assert (
        "--freeze and transfer.freeze do not apply" in cli("train", "pretrain", words, "--out", tmp_path, "--freeze")[2]
    )
    (tmp_path / "c.toml").write_text('preset = "large-margin"')
    assert (
        "preset large-margin"
        in cli("train", "speaker", words, "--out", tmp_path / "run", "--config", tmp_path / "c.toml")[2]
    )


def test_distortions_act_under_the_default_preset(words, tmp_path):
    for name, chance in (("clean", 0), ("noisy", 1)):
        settings = SMALL_PRETRAIN | {"distortions.noise.chance": chance, "distortions.noise.snr_db": [-10]}
        wavesmith.train("pretrain", words, out=tmp_path / name, steps=1, settings=settings)
    assert last_loss(tmp_path / "noisy") != last_loss(tmp_path / "clean")


def test_a_frozen_speaker_encoder_gets_layers_that_learn(voices, pretrain_run, tmp_path):
    settings = {"transfer.freeze": ["encoder"], "batch.size": 24, "batch.crop_seconds": 0.5, "backend.crops": 200}
    wavesmith.train("speaker", voices, out=tmp_path / "run", init=pretrain_run, steps=5, settings=settings)
    trained = weights_in(tmp_path / "run")
    for name, array in weights_in(pretrain_run).items():
        np.testing.assert_array_equal(trained[name], array)
    assert trained["adapter.up.weight"].any()


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("task", BRIEF)
def test_any_audio_model_starts_any_audio_task(task, start, tmp_path):
    preset = "fast" if task == "pretrain" else None
    settings = BRIEF[task] | ({"loss.crops": 3} if (task, start) == ("speaker", "speaker-ge2e") else {})
    wavesmith.train(
        task, STORED / "clips", out=tmp_path, init=STORED / start, preset=preset, steps=0, settings=settings
    )
    given = weights_in(STORED / start)
    taken = weights_in(tmp_path)
    shared = [
        name for name in given if name.startswith(("encoder.", "head.") if start.startswith(task) else "encoder.")
    ]
    kept = [name for name in shared if name in taken and np.array_equal(given[name], taken[name])]
    assert kept == shared or (task == "pretrain" and len(kept) == len(taken))


def test_tune_takes_a_noise_folder(words, new_words, tmp_path):
    settings = SMALL_CLASSIFIER | {"augment.noise_folder": str(new_words)}
    result = wavesmith.tune("classifier", words, out=tmp_path, trials=2, steps=1, settings=settings)
    assert [trial["ending"] for trial in result["trials"]] == ["complete"] * 2


def test_a_run_resumes_after_its_preset_has_changed(words, tmp_path, monkeypatch):
    wavesmith.train("classifier", words, out=tmp_path, steps=1, settings=SMALL_CLASSIFIER)
    presets = classifier_training.TRAINING.presets
    monkeypatch.setitem(
        presets, "fast", merge(presets["fast"], {"optimiser": {"rate": 0.5}, "features": {"bands": 30}})
    )
    assert wavesmith.train("classifier", words, out=tmp_path, steps=2, settings=SMALL_CLASSIFIER)["steps"] == 2
    assert read_model(tmp_path).card.settings["features"]["bands"] == 40
    with pytest.raises(WavesmithError, match=r"optimiser\.rate: 0.012 -> 0.5"):
        wavesmith.train("classifier", words, out=tmp_path, steps=3, settings=SMALL_CLASSIFIER | {"optimiser.rate": 0.5})


def test_frozen_weights_are_written_once(words, tmp_path):
    wide = SMALL_CLASSIFIER | {"encoder.channels": 256}
    wavesmith.train("classifier", words, out=tmp_path / "wide", steps=0, settings=wide)
    options = {"init": tmp_path / "wide", "settings": {"transfer.freeze": ["encoder"], "batch.size": 4}}
    for steps in (1, 3):
        wavesmith.train("classifier", words, out=tmp_path / "run", steps=steps, **options)
    sizes = {path.name: path.stat().st_size for path in (tmp_path / "run/checkpoints").iterdir()}
    assert sizes.pop("frozen.pt") > 20 * max(sizes.values())


def test_run_files_do_not_grow_with_the_square_of_the_classes(tmp_path):
    classes = 600
    random = np.random.default_rng(0)
    data = wavesmith.from_arrays(0.1 * random.standard_normal((classes, 1700)), labels=range(classes))
    settings = SMALL_CLASSIFIER | {"output.spectrum_model": False, "loss.log_confusion": True}
    metrics = wavesmith.train("classifier", data, valid=data, out=tmp_path, steps=1, settings=settings)
    assert (
        np.shape(metrics["confusion"])
        == np.shape(wavesmith.evaluate(tmp_path, data)["confusion"])
        == (classes, classes)
    )
    assert np.sum(metrics["confusion"]) == classes
    assert max(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 2 * classes**2


HOST = """
import os, random, sys, numpy, torch, wavesmith
def state():
    return dict(os.environ), random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
data, out = sys.argv[1:]
before = state()
settings = {"encoder.channels": 8, "encoder.pooled": 8, "tracking.mlflow": "local"}
wavesmith.train("classifier", data, out=f"{out}/run", steps=1, settings=settings, processes=2, device="cpu")
wavesmith.load(f"{out}/run").classify_all(data)
wavesmith.evaluate(f"{out}/run", data)
wavesmith.export_model(f"{out}/run", out=f"{out}/exported")
assert [a == b for a, b in zip(before, state())] == [True] * 4, set(os.environ) ^ set(before[0])
"""


@pytest.mark.slow
def test_library_calls_leave_the_host_as_it_was(words, tmp_path):
    result = subprocess.run([sys.executable, "-c", HOST, words, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_training_and_evaluation_each_take_their_own_part(words, new_words, cli, tmp_path):
    shutil.copytree(words, tmp_path / "data/train")
    shutil.copytree(new_words, tmp_path / "data/test")
    metrics = wavesmith.train("classifier", tmp_path / "data", out=tmp_path / "run", steps=1, settings=SMALL_CLASSIFIER)
    assert metrics["labels"] == ["word0", "word1", "word2", "word3"]
    tested = wavesmith.evaluate(tmp_path / "run", tmp_path / "data")
    assert tested["recordings"] == 32 and not tested["warnings"]


def test_a_model_remembers_the_columns_it_was_trained_with(words, cli, tmp_path):
    rows = "".join(f"{path},x,{path.parts[-3]},{path.parts[-2]}\n" for path in words.rglob("*.wav"))
    (tmp_path / "list.csv").write_text(f"path,label,word,who\n{rows}")
    flags = ["--label-column=word", "--group-column=who", "--steps=1", *set_flags(SMALL_CLASSIFIER)]
    assert cli("train", "classifier", tmp_path / "list.csv", "--out", tmp_path / "run", *flags)[0] == 0
    for data in (tmp_path / "list.csv", words):
        tested = wavesmith.evaluate(tmp_path / "run", data)
        assert len(tested["labels"]) == 4 and "synthetic0" in tested["warnings"][0]


def test_paddlespeechs_step_size_is_divided_among_processes(tmp_path):
    (tmp_path / "paddle.yaml").write_text("model: {}\nstep_size: 80\n")
    schedule = asked_settings("speaker", configs=(tmp_path / "paddle.yaml",)).schedule
    assert schedule.factor(Position(0, 10, 0, processes=8)) == schedule.factor(Position(0, 80, 0, processes=1)) == 1
