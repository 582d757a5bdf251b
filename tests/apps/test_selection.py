"""The presets released and auto, with small encoders of seeded weights."""

import json

import numpy as np
import pytest
import torch
from scipy.signal import resample_poly
from scipy.special import softmax

import wavesmith
from support import SMALL_CLASSIFIER, last_weights, set_flags, small_whisper, sweeps, weights_in
from wavesmith.apps.selection import procedure
from wavesmith.apps.selection.assembly import blended_model, members_of
from wavesmith.apps.selection.candidates import Candidate
from wavesmith.apps.selection.fetching import fetched
from wavesmith.audio.synthetic import write_wav, write_words
from wavesmith.engine.loop import Trainer
from wavesmith.errors import WavesmithError
from wavesmith.inference.torch_runtime import weights_of
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import read_model
from wavesmith.tasks.classifier.network import MemberNetwork, MemberSettings
from wavesmith.tasks.common import frozen_encoder
from wavesmith.tasks.common.built_in import spectrum_model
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
    monkeypatch.setattr(procedure.TrainedTrials, "worth_tuning", lambda self, ranked, seconds: ranked[0])
    run = tmp_path / "run"
    command = ["train", "classifier", home / "train", "--preset", "auto", "--init", home / "first"]
    command += ["--valid", home / "valid", "--sample-rate", 22_050]
    command += ["--out", run, "--minutes", 0.1, *set_flags(OFFLINE | {"probe.clips": 1000, "refusal.enabled": True})]
    status, out, _ = cli(*command, "--json")
    result = json.loads(out)
    assert status == 0 and not result["refitted"]
    assert {"plain regression", "frozen", "fine-tuned", "from scratch"} <= {
        row["method"] for row in result["candidates"]
    }
    for trained in run.glob("candidates-*/*"):
        seen = read_model(trained).card.seen_speakers
        judges = set(read_model(run).card.seen_speakers["training"]) - {*seen["training"], *seen["validation"]}
        assert len(judges) == 2  # One fold of the ten speakers neither trained it nor stopped it.
    evaluated = wavesmith.evaluate(run, home / "valid")
    assert evaluated["confusion"] == result["confusion"]
    assert evaluated["calibration_error"] == pytest.approx(result["calibration_error"], abs=1e-4)
    assert "Candidates" in (run / "report.html").read_text()

    wavesmith.export_model(run, out=tmp_path / "exported")
    source, exported = (wavesmith.load(path).classify(sweeps()).probabilities for path in (run, tmp_path / "exported"))
    assert exported == pytest.approx(source, abs=1e-3)

    before = read_model(run).fingerprint
    status, out, errors = cli(*command)
    assert "is finished" in errors and "real time" in out and read_model(run).fingerprint == before


def test_auto_goes_on_without_a_download_and_says_which_model_it_measured(home, tmp_path, monkeypatch):
    def refuse(model):
        raise WavesmithError(f"{model}: the Hub refused it.")

    monkeypatch.setattr("wavesmith.workflows.import_model.download", refuse)
    settings = OFFLINE | {"selection.encoders": ["ced-tiny", "spectrum"]}
    settings |= {"selection.from_scratch": False, "selection.fine_tune": False}
    run = tmp_path / "run"
    result = wavesmith.train("classifier", home / "train", out=run, preset="auto", minutes=1, settings=settings)
    assert list(result["not_tried"]) == ["ced-tiny"] and result["refitted"]
    assert [row["name"] for row in result["candidates"] if row["weight"]] == ["spectrum"]
    assert "before its last fit" in (run / "report.html").read_text()
    assert len(read_model(run).card.seen_speakers["training"]) == 10


def test_auto_leaves_out_the_candidates_that_do_not_fit_in_memory(home, tmp_path, monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    def take_parts(network, model, take=frozen_encoder.take_parts):
        take(network, model)
        if model.card.licence == "MIT":
            network.encoder.register_forward_pre_hook(run_out)

    monkeypatch.setattr(frozen_encoder, "take_parts", take_parts)
    monkeypatch.setattr(Trainer, "run", run_out)
    settings = OFFLINE | {
        "selection.encoders": [str(home / "first"), str(home / "second")],
        "selection.fine_tune": False,
    }
    result = wavesmith.train("classifier", home / "train", out=tmp_path, preset="auto", minutes=1, settings=settings)
    assert result["not_tried"] == dict.fromkeys([str(home / "first"), "fast"], "too large for the device's memory")
    assert {row["name"] for row in result["candidates"]} == {str(home / "second")}


@torch.no_grad()
def test_a_blend_feeds_each_member_at_its_own_rate_and_comes_apart_again(home, tmp_path):
    torch.manual_seed(0)
    signal = sweeps(0.6) + 0.02 * np.random.default_rng(0).standard_normal(9600).astype("f")
    signal = resample_poly(signal, 2, 1).astype("f")
    members = {}
    expected = 0
    for source, weight in ((read_model(home / "first"), 0.7), (spectrum_model(32_000), 0.4)):
        own = {"output": {"head": "probe"}, "input": {"level": True, "pad_seconds": 1}, "adapter": {"size": 0}}
        settings = MemberSettings(**source.card.settings | own)
        network = MemberNetwork(settings, 3).eval()
        frozen_encoder.take_parts(network, source)
        own_samples = resample_poly(signal, settings.features.rate, 32_000, window=("kaiser", 9)).astype("f")
        expected += weight * network(torch.from_numpy(own_samples)[None])[0].numpy()
        facts = {"name": "", "method": "", "cost": 1, "crossed_logits": np.empty(0)}
        members[Candidate(source=source, settings=settings, weights=weights_of(network), **facts)] = weight
    preprocessing = {"sample_rate": 32_000, "window_seconds": 1}
    blend = blended_model(tmp_path / "blend", members, list("abc"), preprocessing, Provenance.of(None), {})
    blend.write()
    wavesmith.export_model(blend.folder, out=tmp_path / "exported")
    for folder in (blend.folder, tmp_path / "exported"):
        found = wavesmith.load(folder).classify(signal, sample_rate=32_000).probabilities
        assert list(found.values()) == pytest.approx(softmax(expected), abs=0.01)
    first, second = (frozen_encoder.frozen_network(one, 32_000) for one in members_of("blend", blend).values())
    assert [first[1].features.rate, second[1].features.rate] == [16_000, 32_000]
    np.testing.assert_array_equal(first[0].encoder.norm.weight, weights_in(home / "first")["encoder.norm.weight"])


def test_auto_gives_several_labels_a_clip_with_thresholds_from_its_cross_validation(home, tmp_path):
    write_manifests(home, tmp_path)
    settings = {"output.multi_label": True, "selection.encoders": ["spectrum"], "selection.from_scratch": False}
    options = {
        "preset": "auto",
        "minutes": 1,
        "valid": tmp_path / "valid.csv",
        "settings": settings | {"probe.copies": 0},
    }
    result = wavesmith.train("classifier", tmp_path / "train.csv", out=tmp_path / "run", **options)
    assert result["macro_f1"] > result["chance"] + 0.25
    assert wavesmith.evaluate(tmp_path / "run", tmp_path / "valid.csv")["macro_f1"] == result["macro_f1"]
    assert list(read_model(tmp_path / "run").card.thresholds) == result["labels"]
    assert "average precision (" in (tmp_path / "run/report.html").read_text()


def test_auto_refuses_what_it_would_ignore(home, tmp_path):
    with pytest.raises(WavesmithError, match="its budget as"):
        wavesmith.train("classifier", home / "train", out=tmp_path, preset="auto", steps=5)
    with pytest.raises(WavesmithError, match="itself a search"):
        wavesmith.tune("classifier", home / "train", out=tmp_path, preset="auto", trials=1)


def test_only_auto_takes_several_models_to_start_from(home, tmp_path):
    with pytest.raises(WavesmithError, match="starts from one model"):
        wavesmith.train("classifier", home / "train", out=tmp_path, init=[home / "first", home / "second"])


def write_manifests(home, tmp_path):
    """Each clip has its word, and whether that is early or late in the alphabet. Returns the words."""
    for part in ("train", "valid"):
        clips = sorted((home / part).rglob("*.wav"))
        words = sorted({clip.parts[-3] for clip in clips})
        rows = [f"{clip},{clip.parts[-3]};{'early' if clip.parts[-3] in words[:2] else 'late'}" for clip in clips]
        (tmp_path / f"{part}.csv").write_text("\n".join(["path,label", *rows]))
    return words


def test_a_head_for_several_labels_is_fitted_at_step_0_and_kept_by_a_later_run(home, tmp_path):
    words = write_manifests(home, tmp_path)
    options = {"valid": tmp_path / "valid.csv", "steps": 0, "settings": {"output.multi_label": True}}
    first = wavesmith.train("classifier", tmp_path / "train.csv", out=tmp_path / "a", init=home / "first", **options)
    shares = np.array([1 / len(words)] * len(words) + [2 / len(words), 1 - 2 / len(words)])
    assert first["loss"] < -(shares * np.log(shares) + (1 - shares) * np.log(1 - shares)).mean()  # that of guessing
    again = wavesmith.train("classifier", tmp_path / "valid.csv", out=tmp_path / "b", init=tmp_path / "a", **options)
    assert again["loss"] == pytest.approx(first["loss"], rel=1e-3)


def test_auto_gives_a_regressor_the_candidate_that_hears_its_number(home, tmp_path):
    """Only `spectrum` can hear these tones, which lie above the other encoder's 8 kHz."""
    random = np.random.default_rng(0)
    rows = ["path,hertz"]
    for number, hertz in enumerate(random.uniform(10_000, 13_000, 48).round()):
        tone = np.sin(2 * np.pi * hertz * np.arange(9600) / 32_000) + 0.1 * random.standard_normal(9600)
        write_wav(tmp_path / f"tones/{number}.wav", 0.01 * tone, 32_000)
        rows.append(f"{number}.wav,{hertz}")
    (tmp_path / "tones/list.csv").write_text("\n".join(rows))
    settings = {"selection.encoders": ["spectrum"], "selection.from_scratch": False, "output.spectrum_model": False}
    options = {"preset": "auto", "minutes": 1, "init": home / "first", "label_column": "hertz", "settings": settings}
    result = wavesmith.train("regressor", tmp_path / "tones/list.csv", out=tmp_path / "run", **options)
    assert [row["weight"] for row in result["candidates"]] == [0, 1]
    assert wavesmith.evaluate(tmp_path / "run", tmp_path / "tones/list.csv")["mae"] < result["baseline_mae"] / 3
    assert "chosen" in (tmp_path / "run/report.html").read_text()


def test_an_encoder_that_is_known_to_be_too_large_is_not_downloaded():
    not_tried = {}
    assert fetched("whisper-small", pytest.fail, None, None, not_tried, most_megabytes=40) is None
    assert "larger than the 40 MB" in not_tried["whisper-small"]
