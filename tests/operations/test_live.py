"""Live audio gives what a file does, and soon."""

import json
import subprocess
import threading
import wave

import numpy as np
import pytest

import wavesmith
from support import COMMAND, ROOT
from wavesmith.audio.synthetic import write_wav
from wavesmith.tasks.detector.decoding import Framing, live_hop
from wavesmith.tasks.detector.demo import write_calls

CLASSIFIER = ROOT / "tests/stored/format-1/presets/classifier-fast"
RATE = 22_050


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Its rate is not the model's."""
    folder = tmp_path_factory.mktemp("live")
    write_calls(folder, range(50, 51), seconds=20, rate=RATE)
    (path,) = folder.glob("*.wav")
    with wave.open(str(path)) as file:
        return path, np.frombuffer(file.readframes(file.getnframes()), "<i2")


def listened(listener, samples, size):
    """Each result, with the seconds that had been fed when it came."""
    results = []
    for first in range(0, len(samples), size):
        results += [(result, (first + size) / RATE) for result in listener.feed(samples[first : first + size])]
    results += [(result, len(samples) / RATE) for result in listener.close()]
    return sorted(results, key=lambda pair: (pair[0].start, pair[0].name))


def assert_same(found, expected):
    assert len(expected) > 5
    assert [(r.start, r.end, r.label) for r in found] == [(r.start, r.end, r.label) for r in expected]
    assert [r.score for r in found] == pytest.approx([r.score for r in expected], abs=1e-4)


@pytest.mark.parametrize("size", [97, 4410, 10**6])
def test_live_events_are_those_of_the_file(detector_run, recording, size):
    path, samples = recording
    model = wavesmith.load(detector_run)
    heard = listened(model.listen(sample_rate=RATE), samples, size)
    assert_same([event for event, _ in heard], model.detect(path))
    if size < 100:
        card = json.loads((detector_run / "model/model.json").read_text())
        settling = max(rule["smoothing_seconds"] / 2 + rule["gap_seconds"] for rule in card["calibration"]["rules"])
        assert max(fed - event.end for event, fed in heard) < card["preprocessing"]["margin_seconds"] + settling + 0.15


@pytest.mark.parametrize("size", [97, 10**6])
def test_live_windows_are_those_of_the_file(recording, size):
    path, samples = recording
    model = wavesmith.load(CLASSIFIER)
    heard = listened(model.listen(sample_rate=RATE, window=1.5, hop=0.7), samples, size)
    assert_same([window for window, _ in heard], model.classify_windows(path, seconds=1.5, hop=0.7)[str(path)])
    assert size > 100 or max(fed - window.end for window, fed in heard) < 0.02


@pytest.mark.parametrize(("mean_share", "hop"), [(0, 1600), (0.5, None)])
def test_short_windows_are_used_only_where_they_change_nothing(mean_share, hop):
    class Network:
        batch_samples = 100_000

        def __call__(self, waveforms, lengths):
            levels = np.log10(np.abs(waveforms[:, ::160].astype(float)) + 1e-5)
            return (levels - mean_share * levels.mean(1, keepdims=True))[:, :, None]

    assert live_hop(Network(), Framing(16_000, 4, 0.2, 0.01), 160) == hop


def test_a_stream_that_has_ended_or_is_not_finite_is_refused():
    listener = wavesmith.load(CLASSIFIER).listen(window=1)
    with pytest.raises(wavesmith.AudioError, match="not finite"):
        listener.feed([0.0, np.nan])
    assert listener.feed([]) == [] and [window.label for window in listener.feed(np.zeros(16_000))] == [None]
    assert listener.close() == listener.close() == []
    with pytest.raises(wavesmith.WavesmithError, match="has ended"):
        listener.feed([0.0])


def test_a_listener_that_is_dropped_leaves_no_thread():
    before = threading.active_count()
    listener = wavesmith.load(CLASSIFIER).listen(window=1)
    listener.feed(np.random.default_rng(0).normal(0, 0.1, 20_000))
    assert threading.active_count() == before + 1
    del listener
    assert threading.active_count() == before


@pytest.mark.slow
def test_a_line_is_printed_while_standard_input_is_still_open(recording):
    path, samples = recording
    command = [*COMMAND, "classify", CLASSIFIER, "-", "--rate", str(RATE), "--window", "2"]
    content = samples.tobytes()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(content[: 5 * RATE + 1])
        process.stdin.flush()
        lines = [process.stdout.readline()]
        process.stdin.write(content[5 * RATE + 1 :])
        process.stdin.close()
        lines += process.stdout.readlines()
    expected = wavesmith.load(CLASSIFIER).classify_windows(path, seconds=2)[str(path)]
    assert process.returncode == 0
    assert [list(json.loads(line).values()) for line in lines] == [
        [w.start, w.end, w.label, pytest.approx(w.score, abs=1e-3)] for w in expected
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-", "--window=1"], "Give --rate"),
        (["-", "--rate=16000"], "Give --window"),
        (["-", "--rate=16000", "--window=1", "--out=a.csv"], "--out does not apply"),
        (["-", "a.wav", "--rate=16000", "--window=1"], "the only INPUT"),
        (["a.wav", "--rate=16000", "--out=a.csv"], "states its own rate"),
        (["a.wav"], "Give --out"),
    ],
)
def test_flags_that_do_not_fit_are_refused(arguments, cause, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "a.wav", np.zeros(16_000))
    code, _, error = cli("classify", CLASSIFIER, *arguments)
    assert code == 2 and cause in error
