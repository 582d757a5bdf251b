"""The presets released and auto, with small encoders of seeded weights."""

import json

import numpy as np
import pytest
import torch

import wavesmith
from support import SMALL_CLASSIFIER, last_weights, set_flags, small_whisper, sweeps, weights_in
from wavesmith.apps.selection import frozen_trials, procedure
from wavesmith.audio.synthetic import write_words
from wavesmith.engine.loop import Trainer
from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder

OFFLINE = SMALL_CLASSIFIER | {"selection.encoders": [], "probe.copies": 1}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("selection")
    write_words(home / "train", range(10))
    write_words(home / "valid", range(10, 15))
    small_whisper(home / "first", seed=0, licence="MIT")
    small_whisper(home / "second", seed=1, licence="CC-BY-4.0")
    return home


def test_a_head_is_fitted_at_step_0_from_features_that_are_kept(home, tmp_path, monkeypatch):
    options = {"init": home / "first", "valid": home / "valid", "settings": {"probe.copies": 1}}
    result = wavesmith.train("classifier", home / "train", out=tmp_path / "probed", steps=0, **options)
    assert result["accuracy"] > 2 / len(result["labels"])
    assert wavesmith.evaluate(tmp_path / "probed", home / "valid")["accuracy"] == result["accuracy"]
    assert read_model(tmp_path / "probed").card.licence == "MIT"

    monkeypatch.setattr(FrozenEncoder, "compute", None)
    tuned = wavesmith.train("classifier", home / "train", out=tmp_path / "tuned", steps=3, **options)
    assert tuned["start"]["loss"] == pytest.approx(result["loss"]) and tuned["loss"] <= tuned["start"]["loss"]
    checkpoint = last_weights(tmp_path / "tuned")
    start = weights_in(home / "first")
    moved = {name.split(".")[2] for name in start if not np.array_equal(checkpoint[name], start[name])}
    assert moved == {"1"}  # the top layer of two

    options["init"] = tmp_path / "probed"
    again = wavesmith.train("classifier", home / "train", out=tmp_path / "again", steps=0, **options)
    assert again["loss"] == pytest.approx(result["loss"], rel=1e-3)


def test_a_frozen_encoder_ends_its_run_with_the_head(home, tmp_path, cli):
    arguments = ["train", "classifier", home / "train", "--init", home / "first", "--freeze", "--minutes", 5]
    assert cli(*arguments, "--out", tmp_path / "run", "--set", "probe.copies=0")[0] == 0
    (record,) = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    assert record["step"] == 0 and record["last"]


@pytest.mark.slow
def test_auto_reports_what_its_model_does_on_clips_that_chose_nothing(home, tmp_path, monkeypatch, cli):
    def everyone(self, candidates, data):
        assert not {r.speaker for r in data.corpus.recordings} & {r.speaker for r in self.held_out.recordings}
        return {candidate: 0.2 + place / 10 for place, candidate in enumerate(candidates)}

    monkeypatch.setattr(procedure.ClassifierSelection, "_choose", everyone)
    monkeypatch.setattr(procedure.TrainedTrials, "worth_tuning", lambda self, ranked, seconds: ranked[0])
    run = tmp_path / "run"
    inits = ["--init", home / "first", "--init", home / "second"]
    command = ["train", "classifier", home / "train", "--preset", "auto", *inits, "--valid", home / "valid"]
    command += ["--out", run, "--minutes", 0.15, *set_flags(OFFLINE | {"probe.clips": 1000})]
    status, out, _ = cli(*command, "--json")
    result = json.loads(out)
    assert status == 0 and not result["refitted"]
    assert [row["method"] for row in result["candidates"]] == ["frozen", "frozen", "fine-tuned", "from scratch"]
    evaluated = wavesmith.evaluate(run, home / "valid")
    assert evaluated["confusion"] == result["confusion"]
    assert evaluated["calibration_error"] == pytest.approx(result["calibration_error"], abs=1e-4)
    assert read_model(run).card.licence == "MIT AND CC-BY-4.0"
    assert "Candidates" in (run / "report.html").read_text()

    wavesmith.export_model(run, out=tmp_path / "exported")
    source, exported = (wavesmith.load(path).classify(sweeps()).probabilities for path in (run, tmp_path / "exported"))
    assert exported == pytest.approx(source, abs=1e-3)

    before = read_model(run).fingerprint
    status, out, errors = cli(*command)
    assert "is finished" in errors and "real time" in out and read_model(run).fingerprint == before


def test_auto_goes_on_without_a_model_that_cannot_be_had(home, tmp_path):
    settings = OFFLINE | {"selection.encoders": [str(tmp_path / "absent"), str(home / "first")]}
    settings |= {"selection.from_scratch": False, "selection.fine_tune": False}
    run = tmp_path / "run"
    result = wavesmith.train("classifier", home / "train", out=run, preset="auto", minutes=1, settings=settings)
    assert list(result["not_tried"]) == [str(tmp_path / "absent")] and result["refitted"]
    assert [row["weight"] for row in result["candidates"]] == [1]
    assert len(read_model(run).card.seen_speakers["training"]) == 10


def test_auto_leaves_out_the_candidates_that_do_not_fit_in_memory(home, tmp_path, monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    def take_parts(network, model, take=frozen_trials.take_parts):
        take(network, model)
        if model.card.licence == "MIT":
            network.encoder.register_forward_pre_hook(run_out)

    monkeypatch.setattr(frozen_trials, "take_parts", take_parts)
    monkeypatch.setattr(Trainer, "run", run_out)
    settings = OFFLINE | {
        "selection.encoders": [str(home / "first"), str(home / "second")],
        "selection.fine_tune": False,
    }
    result = wavesmith.train("classifier", home / "train", out=tmp_path, preset="auto", minutes=1, settings=settings)
    assert result["not_tried"] == dict.fromkeys([str(home / "first"), "fast"], "too large for the device's memory")
    assert [row["name"] for row in result["candidates"]] == [str(home / "second")]


def test_auto_tries_each_member_of_a_blend_as_it_would_alone(home, tmp_path, monkeypatch):
    def run(out, init):
        settings = OFFLINE | {"selection.from_scratch": False, "selection.fine_tune": False, "probe.copies": 0}
        options = {"preset": "auto", "minutes": 1, "settings": settings, "init": init}
        return wavesmith.train("classifier", home / "train", out=tmp_path / out, **options)["candidates"]

    monkeypatch.setattr(
        procedure.ClassifierSelection, "_choose", lambda self, everyone, data: dict.fromkeys(everyone, 0.5)
    )
    alone = run("blend", [home / "first", home / "second"])
    again = run("again", tmp_path / "blend")
    assert [row["name"] for row in again] == [f"{tmp_path / 'blend'}, member {number}" for number in (1, 2)]
    assert [row["accuracy"] for row in again] == [row["accuracy"] for row in alone]
    first, second = (weights_in(tmp_path / out) for out in ("blend", "again"))
    encoders = [name for name in first if "encoder." in name]
    assert all(np.array_equal(first[name], second[name]) for name in encoders)


def test_auto_refuses_what_it_would_ignore(home, tmp_path):
    with pytest.raises(WavesmithError, match="its budget as"):
        wavesmith.train("classifier", home / "train", out=tmp_path, preset="auto", steps=5)
    with pytest.raises(WavesmithError, match="itself a search"):
        wavesmith.tune("classifier", home / "train", out=tmp_path, preset="auto", trials=1)


def test_only_auto_takes_several_models_to_start_from(home, tmp_path):
    with pytest.raises(WavesmithError, match="starts from one model"):
        wavesmith.train("classifier", home / "train", out=tmp_path, init=[home / "first", home / "second"])


def test_a_head_for_several_labels_is_fitted_at_step_0_and_kept_by_a_later_run(home, tmp_path):
    for part in ("train", "valid"):
        clips = sorted((home / part).rglob("*.wav"))
        words = sorted({clip.parts[-3] for clip in clips})
        rows = [f"{clip},{clip.parts[-3]};{'early' if clip.parts[-3] in words[:2] else 'late'}" for clip in clips]
        (tmp_path / f"{part}.csv").write_text("\n".join(["path,label", *rows]))
    options = {"valid": tmp_path / "valid.csv", "steps": 0, "settings": {"output.multi_label": True}}
    first = wavesmith.train("classifier", tmp_path / "train.csv", out=tmp_path / "a", init=home / "first", **options)
    shares = np.array([1 / len(words)] * len(words) + [2 / len(words), 1 - 2 / len(words)])
    assert first["loss"] < -(shares * np.log(shares) + (1 - shares) * np.log(1 - shares)).mean()  # that of guessing
    again = wavesmith.train("classifier", tmp_path / "valid.csv", out=tmp_path / "b", init=tmp_path / "a", **options)
    assert again["loss"] == pytest.approx(first["loss"], rel=1e-3)
