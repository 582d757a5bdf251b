import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavesmith.audio.clips import Clip
from wavesmith.data.annotations import read_annotations
from wavesmith.data.corpus import load_corpus
from wavesmith.data.recording import ReadOptions
from wavesmith.tasks.detector import decoding
from wavesmith.tasks.detector.crops import step_targets
from wavesmith.tasks.detector.data import EventCorpus
from wavesmith.tasks.detector.decoding import Framing, Rule, decode, step_pipeline
from wavesmith.tasks.detector.demo import write_calls


def plain_events(probabilities, threshold, reach, gap, shortest, peak):
    padded = np.pad(probabilities, reach, "edge")
    events = []
    for step in range(len(probabilities)):
        if padded[step : step + 2 * reach + 1].mean() < threshold:
            continue
        if events and step - events[-1][1] < max(gap, 1):
            events[-1][1] = step + 1
        else:
            events.append([step, step + 1])
    means = np.convolve(padded, np.ones(2 * reach + 1) / (2 * reach + 1), "valid")
    return [(start, end) for start, end in events if end - start >= shortest and means[start:end].max() >= peak]


@given(st.integers(0, 1000), st.integers(1, 300), st.integers(0, 4), st.integers(0, 6), st.integers(0, 9))
def test_a_stream_decodes_as_a_plain_loop_does(seed, steps, reach, gap, shortest):
    probabilities = np.random.default_rng(seed).random((steps, 2))
    rules = [Rule(0.5, 2 * reach, gap, shortest, 0.6), Rule(0.7)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "_STEPS_AT_ONCE", 16)
        events = decode(np.array_split(probabilities, 1 + seed % 7), rules, 1.0)
    for label, rule in enumerate([(0.5, reach, gap, shortest, 0.6), (0.7, 0, 0, 0, 0)]):
        found = events[events["label"] == label]
        assert found[["start", "end"]].tolist() == plain_events(probabilities[:, label], *rule)
        assert (found["confidence"] >= rule[0] - 1e-6).all()


@given(st.integers(160, 3000))
def test_windows_leave_no_seam(steps):
    class EveryTenth:
        batch_samples = 5000

        def __call__(self, waveforms, lengths):
            return waveforms[:, ::10, None].astype(float)

    samples = np.random.default_rng(steps).normal(size=10 * steps).astype(np.float16)
    pipeline = step_pipeline(EveryTenth(), Framing(16000, 0.25, 0.05, 1 / 1600), lambda b: np.concatenate(list(b)))
    (heard,) = pipeline.run([Clip("x", np.array_split(samples, 3))])
    np.testing.assert_allclose(heard[:, 0], 1 / (1 + np.exp(-samples[::10].astype(float))))


def event_corpus(folder):
    read = read_annotations(folder, ReadOptions())
    return EventCorpus.of(load_corpus(read.listing), read, [], ())


def test_targets_are_the_share_of_each_step_that_an_event_fills(tmp_path):
    write_calls(tmp_path, range(1))
    (tmp_path / "synthetic000.txt").write_text("1.05\t1.32\ta\n1.2\t1.23\tb\n5\t6\ta\n")
    (tmp_path / "all.uem").write_text("synthetic000 1 0 1.2\nsynthetic000 1 1.2 1.45\n")
    data = event_corpus(tmp_path)
    targets, known = step_targets(data, 0, 1.0, 6, 0.1)
    np.testing.assert_allclose(targets.T, [[0.5, 1, 1, 0.2, 0, 0], [0, 0, 0.3, 0, 0, 0]], atol=1e-9)
    np.testing.assert_allclose(known, [1, 1, 1, 1, 0.5, 0], atol=1e-9)
    assert "1 events lie outside" in data.warnings[0]


@pytest.mark.parametrize("recordings", [1, 10])
def test_a_split_shares_no_moment_and_loses_no_event(tmp_path, recordings):
    write_calls(tmp_path, range(recordings), seconds=60 / recordings)
    whole = event_corpus(tmp_path)
    training, validation = whole.hold_out(0.2)
    assert training.seconds + validation.seconds == pytest.approx(whole.seconds)
    assert len(training.all_events) + len(validation.all_events) == len(whole.all_events)
    assert set(training.all_events["label"]) == set(validation.all_events["label"]) == {0, 1, 2}
    assert 0.08 < validation.seconds / whole.seconds < 0.35
    assert len(training.corpus) + len(validation.corpus) == max(recordings, 2)
