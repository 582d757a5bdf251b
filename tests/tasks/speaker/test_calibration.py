import json
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from itertools import combinations

import numpy as np
import pytest
from scipy import linalg, stats
from scipy.special import expit

import wavesmith
from conversations import speak, write_sound, write_whistlers
from support import ROOT
from wavesmith.audio.channels import through_telephone_band
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.metrics.false_accepts import ScoreTail
from wavesmith.models.store import read_model
from wavesmith.tasks.speaker.calibration import adaptation
from wavesmith.tasks.speaker.calibration.acoustics import LEAST_DEVIATIONS
from wavesmith.tasks.speaker.calibration.fitting import fit_calibration, fit_odds
from wavesmith.tasks.speaker.calibration.sample import Sample

STORED = ROOT / "tests/stored/format-1/presets"
A = "synthetic100/session0/clip0.wav"
B = "synthetic100/session1/clip1.wav"
C = "synthetic101/session0/clip0.wav"


@pytest.fixture(scope="module")
def calibrated(speaker_run, new_voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    wavesmith.calibrate(speaker_run, new_voices, out=folder)
    return folder


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def sample_of(speakers, clips, short_seconds=1.0):
    """Every pair of clips is a trial."""
    count = speakers * clips
    owners = np.repeat(np.arange(speakers), clips)
    pairs = np.array(list(combinations(range(count), 2)))
    pairs = np.concatenate([pairs, pairs + np.array([count, 0]), pairs + count])
    owners = np.tile(owners, 2)
    seconds = np.repeat([8.0, short_seconds], count)
    acoustics = np.random.default_rng(0).standard_normal((2 * count, len(LEAST_DEVIATIONS)))
    return Sample(range(count), owners, seconds, acoustics, pairs, owners[pairs[:, 0]] == owners[pairs[:, 1]])


def test_probabilities_are_those_of_bayes_for_each_length_of_speech():
    sample = sample_of(30, 8)
    trials = np.flatnonzero((sample.pairs < 240).sum(1) != 1)
    means = {8.0: 0.4, 1.0: 0.12}
    target_means = np.where(sample.is_whole[trials], means[8.0], means[1.0])
    scores = np.random.default_rng(0).normal(target_means * sample.is_target[trials], 0.1)
    odds = fit_odds(sample, trials, scores)
    grid = np.linspace(-0.1, 0.5, 13)
    for seconds, mean in means.items():
        same, other = (stats.norm(centre, 0.1).pdf(grid) for centre in (mean, 0))
        np.testing.assert_allclose(
            odds.probabilities(grid, np.full((13, 2), seconds)), same / (same + other), atol=0.06
        )
    certain, brief = odds.probabilities(np.array([1.0, 0.3]), np.array([[60.0, 60.0], [60.0, 0.05]]))
    assert 0.99 < certain < 0.9995 and 0.5 < brief < 0.6


def test_the_threshold_passes_the_share_of_strangers_that_was_asked_for():
    sample = sample_of(30, 4)
    spreads = np.where(sample.is_whole, 0.08, 0.12)
    scores = np.random.default_rng(0).normal(0.5 * sample.is_target, spreads)
    calibration = fit_calibration(sample, np.arange(len(scores)), scores)
    for rate in (0.1, 0.01):
        assert stats.norm(0, 0.08).sf(calibration.threshold(rate, [9, 9])) == pytest.approx(rate, rel=0.3)
        assert stats.norm(0, 0.12).sf(calibration.threshold(rate, [9, 1])) == pytest.approx(rate, rel=0.3)


def test_the_threshold_rises_for_more_speech_than_was_calibrated_on():
    """A vector is its voice plus noise that falls with the root of its seconds."""
    random = np.random.default_rng(0)

    def heard(voices, seconds):
        return unit(voices + random.standard_normal(voices.shape) / np.sqrt(seconds))

    sample = replace(sample_of(30, 4), seconds=np.repeat([2.0, 1.0], 120))
    voices = 0.7 + random.standard_normal((330, 100))
    vectors = heard(voices[sample.speakers], sample.seconds[:, None])
    scores = (vectors[sample.pairs[:, 0]] * vectors[sample.pairs[:, 1]]).sum(1)
    calibration = fit_calibration(sample, np.arange(len(scores)), scores)
    long = heard(voices[30:], 30) @ heard(voices[30:], 30).T
    strangers = long[np.triu_indices(300, 1)]
    threshold = calibration.threshold(0.01, [30, 30])
    assert (strangers >= threshold).mean() < 0.02 < (strangers >= calibration.threshold(0.01, [2, 2])).mean()
    assert (long.diagonal() >= threshold).all()


def test_the_map_is_the_inverse_root_of_the_shrunk_nuisance():
    vectors = np.random.default_rng(0).standard_normal((10, 6, 5)) * [3, 1, 1, 0.5, 0.1] + 1
    within = np.mean([np.cov(clips.T, bias=True) for clips in vectors], 0)
    nuisance = within + np.outer(vectors.mean((0, 1)), vectors.mean((0, 1)))
    expected = linalg.inv(linalg.sqrtm(np.eye(5) + nuisance / within.diagonal().mean() / 3))
    (matrix,) = adaptation.whitening(vectors.reshape(-1, 5), np.repeat(np.arange(10), 6), (3.0,))
    np.testing.assert_allclose(matrix, expected, atol=1e-5)


@pytest.mark.parametrize(("nuisance", "is_adapted"), [(0, False), (5, True)])
def test_the_back_end_changes_only_where_that_helps_new_speakers(nuisance, is_adapted):
    """With more dimensions than clips, whitening always seems to help those whom it was fitted to."""
    random = np.random.default_rng(0)
    sample = sample_of(20, 4)
    vectors = random.standard_normal((20, 200))[sample.speakers] + 2.5 * random.standard_normal((160, 200))
    vectors = unit(vectors + nuisance * random.standard_normal((160, 3)) @ random.standard_normal((3, 200)) / 2)
    chosen, figures = adaptation.adapted_where_it_helps(sample, vectors, True)
    assert (chosen.matrix is not None) == is_adapted
    assert figures["eer"] > 0.05 and (figures["eer"] < 0.7 * figures["eer_before"]) == is_adapted


@pytest.mark.parametrize("seed", range(6))
def test_a_new_back_end_never_comes_with_a_higher_eer(seed):
    """The nuisance is just large enough for the choice to be close."""
    random = np.random.default_rng(seed)
    sample = sample_of(14, 3)
    vectors = random.standard_normal((14, 40))[sample.speakers] + 0.8 * random.standard_normal((84, 40))
    vectors = unit(vectors + 0.5 * random.standard_normal((84, 2)) @ random.standard_normal((2, 40)))
    chosen, figures = adaptation.adapted_where_it_helps(sample, vectors, True)
    if chosen.matrix is None:
        assert figures["eer"] == figures["eer_before"]
    else:
        assert figures["eer"] < 0.9 * figures["eer_before"]


def test_the_reported_figures_are_chance_when_the_vectors_say_nothing():
    vectors = unit(np.random.default_rng(0).standard_normal((320, 100)))
    figures = adaptation.cross_validated(sample_of(20, 8), vectors, True)
    assert figures["eer"] == pytest.approx(0.5, abs=0.05) and figures["cllr"] > 0.99


def test_audio_unlike_the_calibrations_gets_a_warning_and_no_certainty(cli, calibrated, new_voices, tmp_path):
    write_wav(tmp_path / "odd.wav", through_telephone_band(read_audio(new_voices / B).astype(np.float32)))
    command = ["verify", calibrated, new_voices / A, tmp_path / "odd.wav", "--json"]
    for flags, same in (([], None), (["--false-accept=0.1"], None), (["--threshold=-1"], True)):
        code, output, error = cli(*command, *flags)
        verdict = json.loads(output)
        assert code == 0 and (verdict["probability"], verdict["same"]) == (None, same)
        assert "odd.wav" in error and "wavesmith calibrate" in verdict["warnings"][0] and A not in error


def with_calibration(model, folder, **changes):
    """A copy whose calibration has known numbers, and takes any audio as like its own."""
    sample = sample_of(30, 4)
    fitted = fit_calibration(sample, np.arange(len(sample.pairs)), 0.5 * sample.is_target + np.sin(sample.pairs.sum(1)))
    anything = fitted.conditions.model_dump() | {"deviation": [1e6] * len(LEAST_DEVIATIONS)}
    calibration = fitted.model_dump() | {"conditions": anything, "short_conditions": anything} | changes
    saved = read_model(model)
    replace(saved, folder=folder, card=saved.card.model_copy(update={"calibration": calibration})).write()
    return folder


def test_the_score_stays_the_cosine_and_the_probability_knows_the_seconds(diarizer_run, tmp_path):
    """The log odds are 8 * score - 4 for long speech. For short they are 2 * score - 1, and fade below its length."""

    def model_for(short, long):
        odds = {"short": (2, -1), "long": (8, -4), "seconds": (short, long), "doubt": 0}
        return wavesmith.load(with_calibration(diarizer_run, tmp_path / str(short), odds=odds))

    random = np.random.default_rng(0)
    first, second, other = (speak(speaker, 4, random) for speaker in (106, 106, 102))
    model = model_for(0.5, 1)
    same, different = model.verify(first, second), model.verify(first, other)
    assert same.score == pytest.approx(model.embed(first) @ model.embed(second), abs=1e-5) and not same.warnings
    assert (same.score, different.score) == pytest.approx((1, 0), abs=0.15) and (same.same, different.same) == (1, 0)
    for verdict in (same, different):
        assert verdict.probability == pytest.approx(expit(8 * verdict.score - 4))
    assert model_for(8, 16).verify(first, second).probability == pytest.approx(expit(4 / 8), abs=0.015)


def test_the_operating_point_is_set_by_rate_or_by_hand(cli, calibrated, new_voices):
    model = wavesmith.load(calibrated)
    vectors = model.embed_all(new_voices)
    strangers = np.array([vectors[a] @ vectors[b] for a, b in combinations(vectors, 2) if a[:12] != b[:12]])
    verdict = model.verify(new_voices / A, new_voices / C, false_accept=0.1)
    assert 0.03 < (strangers >= verdict.threshold).mean() < 0.11
    assert verdict.same == (verdict.score >= verdict.threshold)
    command = ["verify", calibrated, new_voices / A, new_voices / C]
    assert "yes" in cli(*command, f"--threshold={verdict.score - 0.01}")[1]
    assert "no" in cli(*command, f"--threshold={verdict.score + 0.01}")[1]
    code, _, error = cli(*command, "--false-accept=0.001")
    assert code == 2 and "720 non-target trials of 10 speakers support no rate below 0.0056" in error
    assert cli(*command, "--false-accept=0.0056")[0] == 0


def test_an_old_model_works_and_names_the_remedy(cli, new_voices):
    command = ["verify", STORED / "speaker-fast", new_voices / A, new_voices / B, "--json"]
    code, output, error = cli(*command)
    assert code == 0 and 0 <= json.loads(output)["probability"] <= 1 and "wavesmith calibrate" in error
    code, _, error = cli(*command, "--false-accept=0.1")
    assert code == 2 and "wavesmith calibrate" in error


def test_a_gallery_of_one_takes_its_threshold_from_the_calibration(diarizer_run, tmp_path):
    """Strangers' scores are normal, with a mean of 0.2 and a deviation of 0.1."""
    strangers = stats.norm(0.2, 0.1)
    tail = ScoreTail.of(strangers.ppf(np.linspace(0, 1, 20_001)[1:-1]))
    model = with_calibration(diarizer_run, tmp_path / "model", strangers=asdict(tail))
    clip = write_sound(tmp_path / "clip.wav", speak(100, 3, np.random.default_rng(0)))
    wavesmith.enrol(model, clip, out=tmp_path / "gallery", name="synthetic100")
    gallery = wavesmith.load(tmp_path / "gallery")
    for rate in (0.05, 0.01):
        assert gallery.operating_point(rate) == pytest.approx(strangers.isf(rate), abs=0.003)
    figures = gallery.evaluate(write_whistlers(tmp_path / "test", range(100, 104)), false_accept=0.05)
    assert (figures["named"], figures["false_accept_rate"]) == (1, 0)


def test_real_meetings_are_unlike_real_read_speech_and_more_of_that_is_not(shared, tmp_path):
    speakers = sorted((shared / "librispeech/test").iterdir())
    for speaker in speakers[:20]:
        (tmp_path / "data" / speaker.name).mkdir(parents=True)
        for path in sorted(speaker.rglob("*.opus"))[:2]:
            shutil.copy(path, tmp_path / "data" / speaker.name)
    wavesmith.calibrate(STORED / "speaker-fast", tmp_path / "data", out=tmp_path / "model")
    model = wavesmith.load(tmp_path / "model")
    for other in ("dev00", "trn00", "trn05"):
        verdict = model.verify(*(shared / f"conversations/ami_{name}.opus" for name in ("trn07", other)))
        assert (verdict.probability, verdict.same) == (None, None)
    clips = [min(speaker.rglob("*.opus")) for speaker in speakers[20:]]
    assert sum(model.verify(*pair).probability is None for pair in zip(clips[::2], clips[1::2], strict=True)) <= 1


WITHOUT_TORCH = """
import sys, numpy as np, wavesmith
from wavesmith.export.linear_map import with_linear_map
from wavesmith.models.store import read_model
wavesmith.calibrate(sys.argv[1], sys.argv[2], out=sys.argv[3])
with_linear_map(read_model(sys.argv[3]).graph, np.eye(2))
assert "torch" not in sys.modules
"""


@pytest.mark.parametrize("preset", ["fast", "ge2e"])
def test_weights_and_an_exported_graph_give_the_same_new_embedding(preset, new_voices, tmp_path, monkeypatch):
    def always(sample, vectors, may_adapt, adapted=adaptation.adapted_where_it_helps):
        (matrix,) = adaptation.whitening(vectors, sample.speakers, (1.0,))
        kept, figures = adapted(sample, vectors, False)
        return replace(kept, shrinkage=1.0, matrix=matrix), figures

    monkeypatch.setattr(adaptation, "adapted_where_it_helps", always)
    source = shutil.copytree(STORED / f"speaker-{preset}/model", tmp_path / "weights")
    card = json.loads((source / "model.json").read_text())
    (source / "model.json").write_text(json.dumps(card | {"imported": "Elsewhere", "licence": "Research only"}))
    wavesmith.export_model(source, out=tmp_path / "graph")
    vectors = {}
    for name in ("weights", "graph"):
        wavesmith.calibrate(tmp_path / name, new_voices, out=tmp_path / f"new-{name}")
        card = read_model(tmp_path / f"new-{name}").card
        assert (card.imported, card.licence) == ("Elsewhere", "Research only")
        assert set(card.seen_speakers["validation"]) > {
            "synthetic100",
            *read_model(source).card.seen_speakers["validation"],
        }
        vectors[name] = np.array(list(wavesmith.load(tmp_path / f"new-{name}").embed_all(new_voices).values()))
    before = np.array(list(wavesmith.load(source).embed_all(new_voices).values()))
    np.testing.assert_allclose(vectors["graph"], vectors["weights"], atol=5e-3)
    assert np.abs(vectors["graph"] - before).max() > 0.05
    if preset == "fast":
        command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path / "new-graph", new_voices, tmp_path / "again"]
        subprocess.run(command, check=True)


def test_a_kept_back_end_keeps_galleries_and_the_model_knows_what_it_saw(calibrated, speaker_run, new_voices):
    assert read_model(calibrated).fingerprint == read_model(speaker_run).fingerprint
    warnings = wavesmith.load(calibrated).evaluate(new_voices)["warnings"]
    assert any("40 of 40 test recordings were used to choose and calibrate" in warning for warning in warnings)


def test_speakers_whom_the_model_was_trained_on_are_left_out(cli, speaker_run, voices, new_voices, tmp_path):
    shutil.copytree(voices, tmp_path / "all")
    shutil.copytree(new_voices, tmp_path / "all", dirs_exist_ok=True)
    code, output, error = cli("calibrate", speaker_run, tmp_path / "all", "--out", tmp_path / "out")
    assert code == 0 and "Leaving out the 12 speakers" in error and "56 clips of 14 speakers" in output
    code, _, error = cli("calibrate", speaker_run, voices, "--out", tmp_path / "out")
    assert code == 0 and "12 of 16 calibration speakers were trained on" in error


def test_mistakes_are_explained(cli, calibrated, new_voices, tmp_path):
    out = ["--out", tmp_path / "out"]
    assert "needs 4 speakers" in cli("calibrate", calibrated, new_voices / "synthetic100", *out)[2]
    assert "only speaker models" in cli("calibrate", STORED / "classifier-fast", new_voices, *out)[2]
    assert "the model itself" in cli("calibrate", calibrated, new_voices, "--out", calibrated)[2]
    assert not (tmp_path / "out").exists()
    card = shutil.copytree(calibrated, tmp_path / "damaged") / "model.json"
    card.write_text(card.read_text().replace('"odds"', '"odd"'))
    assert "The calibration in" in cli("verify", card.parent, new_voices / A, new_voices / B)[2]
