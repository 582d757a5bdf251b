"""Sound above 8 kHz."""

import json

import numpy as np
import pytest

import wavesmith
from support import ROOT, SMALL_CLASSIFIER, TINY, asked_settings, set_flags
from wavesmith.audio.bandwidth import Bandwidth, Sound, band_powers
from wavesmith.audio.synthetic import Voice, write_wav
from wavesmith.data.prepared import prepared_rate

RATE = 192_000
STORED = ROOT / "tests/stored/format-1/presets"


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


def test_a_model_that_cannot_hear_the_sounds_is_refused(cli, bats, tmp_path):
    command = ["train", "classifier", bats, "--out", tmp_path / "run"]
    for flags in (["--sample-rate=16000"], ["--init", STORED / "speaker-fast"]):
        code, _, error = cli(*command, *flags)
        assert code == 2 and "nothing above 8 kHz" in error and "chooses 128,000 Hz" in error
    assert not (tmp_path / "run/model").exists()


def test_inspect_gives_the_rate_that_training_takes(bats, words):
    assert [wavesmith.inspect(data)["training_rate"] for data in (bats, words)] == [128_000, 16_000]


def test_the_chosen_rate_is_stored_and_honoured_by_a_resume_inference_and_export(cli, bats, tmp_path):
    command = [
        "train",
        "classifier",
        bats,
        "--out",
        tmp_path / "run",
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
    write_wav(tmp_path / "narrow/45000/a.wav", random.normal(0, 0.1, 48_000), 48_000)
    for attempt in (
        lambda: model.classify(tmp_path / "narrow/45000/a.wav"),
        lambda: model.classify(call(5000, random)),
        lambda: model.classify_all(tmp_path / "narrow"),
        lambda: model.evaluate(tmp_path / "narrow"),
    ):
        with pytest.raises(wavesmith.WavesmithError, match="the model listens higher"):
            attempt()
    (windows,) = model.classify_windows(bats / "45000/night0/call.wav", seconds=0.1).values()
    assert [window.end for window in windows] == [0.1, 0.2]
    assert "16 kHz" in cli("evaluate", tmp_path / "run", bats, "--robustness")[2]


def test_a_prepared_corpus_keeps_its_rate(bats, tmp_path):
    options = {"out": tmp_path / "run", "steps": 0}
    assert wavesmith.prepare(bats, out=tmp_path / "packed")["seconds"]["max"] == pytest.approx(0.2)
    with pytest.raises(wavesmith.WavesmithError, match="was prepared at 128,000 Hz"):
        wavesmith.prepare(bats, out=tmp_path / "packed", sample_rate=16_000)
    settings = SMALL_CLASSIFIER | {"features.sample_rate": 16_000}
    with pytest.raises(wavesmith.WavesmithError, match="holds audio at 128000 Hz"):
        wavesmith.train("classifier", tmp_path / "packed", settings=settings, **options)
    assert wavesmith.train("classifier", tmp_path / "packed", settings=SMALL_CLASSIFIER, **options)["accuracy"] == 1
    assert 80_000 < json.loads((tmp_path / "run/model/model.json").read_text())["preprocessing"]["least_rate"] < 110_000


def test_arrays_are_packed_at_16_khz_unless_that_cannot_hold_them():
    random = np.random.default_rng(0)
    packed = [wavesmith.from_arrays([call(hertz, random)], sample_rate=RATE) for hertz in (3000, 55_000)]
    assert list(map(prepared_rate, packed)) == [16_000, 128_000]


def test_settings_that_were_given_stay_and_the_others_follow():
    features = asked_settings("classifier", overrides=({"features.sample_rate": 64_000, "features.hop": 99},)).features
    assert (features.hop, features.window, features.high_hz, features.bands) == (99, 800, 31_200, 80)


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        ("classifier", ["--sample-rate=44.1k"], "expected auto, or 50 to 1000000"),
        (
            "classifier",
            ["--sample-rate=48000", "--init", STORED / "speaker-fast"],
            "works at 16000 Hz only",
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


def test_a_detector_must_hear_its_events(tmp_path):
    random = np.random.default_rng(0)
    for number in range(8):
        write_wav(tmp_path / f"calls/{number}.wav", np.tile(call(55_000, random), 2), RATE)
        (tmp_path / f"calls/{number}.txt").write_text("0.08\t0.12\tcall\n0.28\t0.32\tcall\n")
    with pytest.raises(wavesmith.WavesmithError, match="hears nothing above 8 kHz"):
        wavesmith.train("detector", tmp_path / "calls", out=tmp_path / "run", init=STORED / "speaker-fast")
    wavesmith.train("detector", tmp_path / "calls", out=tmp_path / "run", steps=1)
    with pytest.raises(wavesmith.AudioError, match="the model listens higher"):
        wavesmith.load(tmp_path / "run").detect(call(5000, random), sample_rate=96_000)
