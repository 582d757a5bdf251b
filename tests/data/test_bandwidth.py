"""What a model must hear, found from the labelled sounds. All but the last tests use synthetic sound."""

import numpy as np
import pytest
from scipy import signal

from wavesmith.audio.synthetic import Voice, write_wav
from wavesmith.data.annotations import read_annotations
from wavesmith.data.bandwidth import as_heard, chosen_rate
from wavesmith.data.corpus import load_corpus
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.models.card import Card

RATE = 44_100


def calls(hertz, random, rate=RATE, din=0.0):
    """From 0.5 to 0.8 s, and from 1.3 to 1.6 s."""
    times = np.arange(2 * rate) / rate
    sounding = (np.abs(times - 0.65) < 0.15) | (np.abs(times - 1.45) < 0.15)
    low = signal.sosfilt(signal.butter(4, 900, fs=rate, output="sos"), random.normal(size=len(times)))
    floor = 1e-3 * random.normal(size=len(times))
    return 0.02 * np.sin(2 * np.pi * hertz * times) * sounding + din * low / low.std() + floor


def heard(folder, rate=16_000, as_events=False):
    options = ReadOptions(sample_rate=rate, labels="as_written")
    if not as_events:
        return as_heard(load_corpus(folder, options), None)
    read = read_annotations(folder, options)
    return as_heard(load_corpus(read.listing, options), read.marks)


@pytest.mark.parametrize("as_events", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_faint_high_calls_under_loud_low_noise_are_found(tmp_path, as_events, seed):
    random = np.random.default_rng(seed)
    for number in range(4):
        write_wav(tmp_path / f"call/{number}.wav", calls(random.uniform(9000, 10_000), random, din=0.2), RATE)
        (tmp_path / f"call/{number}.txt").write_text("0.5\t0.8\tcall\n1.3\t1.6\tcall\n")
    with pytest.raises(WavesmithError, match=r"hears nothing above 8 kHz.*22,050 Hz"):
        heard(tmp_path, as_events=as_events)
    assert 16_000 < heard(tmp_path, 22_050, as_events).least_rate <= 20_000


def test_speech_with_hiss_is_heard_and_serves_the_telephone(tmp_path):
    random = np.random.default_rng(0)
    for number in range(4):
        voice = signal.resample_poly(Voice.draw(random).speak(2, random), 3, 1)
        hiss = random.normal(0, voice.std(), len(voice))
        write_wav(tmp_path / f"speech/{number}.wav", voice + hiss * (np.arange(len(voice)) % 48_000 < 9600), 48_000)
        write_wav(tmp_path / f"noise/{number}.wav", hiss, 48_000)
    corpus = heard(tmp_path)
    assert corpus.least_rate <= 8000 and [warning.kind for warning in corpus.lost_sound] == ["bandwidth"]


def test_a_stray_narrow_file_is_left_out_of_training_but_not_a_class_that_was_recorded_so(tmp_path):
    random = np.random.default_rng(0)
    for number in range(3):
        write_wav(tmp_path / f"high/{number}.wav", calls(6000, random), RATE)
    write_wav(tmp_path / "high/stray.wav", calls(1000, random, 8000), 8000)
    assert [(problem.id, problem.kind) for problem in heard(tmp_path).problems] == [("high/stray.wav", "narrowband")]
    write_wav(tmp_path / "low/0.wav", calls(1000, random, 8000), 8000)
    assert heard(tmp_path).least_rate == 8000 and not heard(tmp_path).problems


def test_test_data_does_not_choose_the_rate(tmp_path):
    random = np.random.default_rng(0)
    write_wav(tmp_path / "train/a/0.wav", calls(3000, random), RATE)
    write_wav(tmp_path / "test/a/0.wav", calls(15_000, random), RATE)
    recordings = load_corpus(tmp_path).recordings
    assert chosen_rate(recordings) == chosen_rate([r for r in recordings if r.part == "train"]) < 32_000


@pytest.mark.parametrize(
    ("model_rate", "taken", "left_out"),
    [(16_000, 2000, -1), (44_100, 16_000, 8000), (64_000, 64_000, 48_000), (192_000, 96_000, 48_000)],
)
def test_a_model_that_was_not_measured_goes_by_its_rate(model_rate, taken, left_out):
    card = Card(task="detector", settings={}, preprocessing={"sample_rate": model_rate})
    assert left_out < card.least_rate <= taken


@pytest.mark.parametrize("data", ["commands/valid", "emodb", "motors"])
def test_real_speech_and_motors_stay_at_16_khz(shared, data):
    corpus = heard(shared / data)
    assert chosen_rate(corpus.recordings) == 16_000 and corpus.least_rate <= 8000 and not corpus.lost_sound


def test_real_bats_cannot_be_heard_at_16_khz(shared):
    with pytest.raises(WavesmithError, match="hears nothing above 8 kHz"):
        heard(shared / "bats/events.tsv", as_events=True)
    assert 96_000 < heard(shared / "bats/events.tsv", 256_000, as_events=True).least_rate <= 192_000
