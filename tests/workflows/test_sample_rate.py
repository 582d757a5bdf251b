"""Sound above 8 kHz."""

import json

import numpy as np
import pytest

import wavesmith
from support import ROOT, SMALL_CLASSIFIER, TINY, asked_settings, set_flags
from wavesmith.audio.bandwidth import Bandwidth, Sound, band_powers
from wavesmith.audio.synthetic import Voice, write_wav

RATE = 192_000


def call(hertz, random):
    times = np.arange(RATE // 5) / RATE
    chirp = np.sin(2 * np.pi * hertz * random.uniform(0.98, 1.02) * times) * (np.abs(times - 0.1) < 0.02)
    return 0.1 * chirp + 0.003 * random.normal(size=len(times))


@pytest.fixture(scope="module")
def bats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bats")
    random = np.random.default_rng(0)
    for number in range(40):
        hertz = (45_000, 55_000)[number % 2]
        write_wav(folder / f"{hertz}/night{number // 2}/call.wav", call(hertz, random), RATE)
    return folder


def rate_for(samples, rate):
    powers = band_powers(samples, rate)
    return Bandwidth([Sound.of("", rate, powers, powers[:0])]).rate


def test_the_rate_follows_what_sounds_and_not_the_files():
    random = np.random.default_rng(0)
    voice = np.fft.irfft(np.fft.rfft(Voice.draw(random).speak(2, random)), 96_000)
    wind = np.sin(np.arange(RATE // 5) * 2 * np.pi * 500 / RATE)
    assert rate_for(voice, 48_000) == rate_for(voice, 8000) == 16_000
    assert rate_for(call(55_000, random) + wind, RATE) == 128_000


def test_lost_sound_is_warned_of(cli, bats, words, tmp_path):
    assert "above 8 kHz" in wavesmith.inspect(bats)["warnings"][0] and not wavesmith.inspect(words)["warnings"]
    error = cli("train", "classifier", bats, "--out", tmp_path / "run", "--steps=0", *set_flags(SMALL_CLASSIFIER))[2]
    assert "--sample-rate auto" in error and "above 8 kHz" in (tmp_path / "run/report.html").read_text()


def test_auto_is_stored_and_honoured_by_a_resume_inference_and_export(cli, bats, tmp_path):
    command = [
        "train",
        "classifier",
        bats,
        "--out",
        tmp_path / "run",
        "--sample-rate=auto",
        *set_flags(SMALL_CLASSIFIER),
    ]
    for steps in (2, 4):
        code, _, error = cli(*command, "--steps", steps)
        assert code == 0 and "above" not in error
    wavesmith.export_model(tmp_path / "run", out=tmp_path / "onnx")
    assert json.loads((tmp_path / "onnx/model.json").read_text())["preprocessing"]["sample_rate"] == 128_000
    random = np.random.default_rng(1)
    for model in map(wavesmith.load, (tmp_path / "run", tmp_path / "onnx")):
        assert [model.classify(call(hertz, random), sample_rate=RATE).label for hertz in (45e3, 55e3)] == model.labels
        assert all(name.startswith(found.label) for name, found in model.classify_all(bats).items())
        assert model.evaluate(bats)["accuracy"] == 1
    (windows,) = model.classify_windows(bats / "45000/night0/call.wav", seconds=0.1).values()
    assert [window.end for window in windows] == [0.1, 0.2]
    assert "16 kHz" in cli("evaluate", tmp_path / "run", bats, "--robustness")[2]


def test_a_prepared_corpus_keeps_its_rate(bats, tmp_path):
    options = {"out": tmp_path / "run", "steps": 0}
    assert wavesmith.prepare(bats, out=tmp_path / "packed", sample_rate="auto")["seconds"]["max"] == pytest.approx(0.2)
    with pytest.raises(wavesmith.WavesmithError, match="was prepared at 128,000 Hz"):
        wavesmith.prepare(bats, out=tmp_path / "packed")
    with pytest.raises(wavesmith.WavesmithError, match="holds audio at 128000 Hz"):
        wavesmith.train("classifier", tmp_path / "packed", settings=SMALL_CLASSIFIER, **options)
    settings = SMALL_CLASSIFIER | {"features.sample_rate": "auto"}
    assert wavesmith.train("classifier", tmp_path / "packed", settings=settings, **options)["accuracy"] == 1


def test_settings_that_were_given_stay_and_the_others_follow():
    features = asked_settings("classifier", overrides=({"features.sample_rate": 64_000, "features.hop": 99},)).features
    assert (features.hop, features.window, features.high_hz, features.bands) == (99, 800, 31_200, 80)


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        ("classifier", ["--sample-rate=44.1k"], "expected auto, or 4000 to 1000000"),
        ("classifier", ["--sample-rate=48000", "--preset=auto"], "listen at 16 kHz"),
        (
            "classifier",
            ["--sample-rate=48000", "--init", ROOT / "tests/stored/format-1/presets/speaker-fast"],
            "listens at 16000",
        ),
        ("pretrain", ["--sample-rate=48000"], "speech at 16 kHz"),
    ],
)
def test_a_rate_that_cannot_be_had_is_refused(cli, words, tmp_path, task, flags, message):
    assert message in cli("train", task, words, "--out", tmp_path, *flags)[2]


def test_a_speaker_model_at_another_rate(voices, new_voices, tmp_path):
    wavesmith.train("speaker", voices, out=tmp_path / "run", steps=1, settings=TINY | {"features.sample_rate": 8000})
    model = wavesmith.load(tmp_path / "run")
    first, second = sorted(new_voices.rglob("*.wav"))[:2]
    verdict = model.verify(first, second)
    assert verdict.score == pytest.approx(model.embed(first) @ model.embed_all(second)[str(second)], abs=1e-4)
    assert 1.2 < verdict.speech[0][-1].end < 2.5
    with pytest.raises(wavesmith.WavesmithError, match="needs a model at 16 kHz"):
        model.diarize(first)
