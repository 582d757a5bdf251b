"""Overlap and short turns, with stand-ins for both networks that know each voice as a tone."""

from types import SimpleNamespace

import numpy as np
import pytest

import wavesmith
from conversations import conversation, write_pyannote_checkpoint
from support import TALKERS
from wavesmith.apps.diarization.diarizer import Diarizer
from wavesmith.audio.clips import open_audio
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.inference.segmentation import powerset
from wavesmith.metrics.diarization import diarization_errors
from wavesmith.timed import Annotation

HERTZ = {"a": 500, "b": 1500, "c": 3000, "d": 5000}
TURNS = [
    Annotation(*turn)
    for turn in [
        (1, 9, "a"),
        (4, 4.5, "b"),
        (8, 14, "b"),
        (14, 14.4, "a"),
        (14.4, 21, "c"),
        (20, 27, "a"),
        (40, 46, "d"),
        (45, 52, "b"),
        (48, 48.6, "d"),
    ]
]


class Segmenter:
    """It numbers the voices anew in each chunk, as the real one does."""

    batch_samples = 30 * SAMPLE_RATE

    def __init__(self):
        self.random = np.random.default_rng(0)

    def __call__(self, waveforms, lengths):
        outputs = []
        for samples in waveforms:
            frames = np.lib.stride_tricks.sliding_window_view(samples, 991)[::270, 335:655]
            levels = np.abs(np.fft.rfft(frames))[:, [hertz // 50 for hertz in HERTZ.values()]]
            speaks = levels > max(levels.max() / 2, 3)
            local = speaks[:, self.random.permutation(np.argsort(-speaks.sum(0))[:3])]
            outputs.append(np.where((local[:, None] == powerset(3, 2)).all(2), 0.0, -20.0))
        return np.array(outputs, np.float32)


class Embedder:
    batch_samples = 30 * SAMPLE_RATE

    def __call__(self, waveforms, lengths):
        power = np.abs(np.fft.rfft(waveforms.astype(np.float32).reshape(len(waveforms), -1, 320))).mean(1) ** 2
        return power / np.linalg.norm(power, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def diarizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("segmentation")
    wavesmith.import_model(write_pyannote_checkpoint(folder / "a.ckpt"), out=folder / "model")
    model = wavesmith.load(folder / "model")
    model._runtime = Segmenter()
    speakers = SimpleNamespace(_runtime=Embedder(), _rate=SAMPLE_RATE)
    return Diarizer(speakers, {"segmentation": model})


def diarized(diarizer, turns, seconds):
    time = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    tones = [np.sin(2 * np.pi * HERTZ[name] * time) * (start <= time) * (time < end) for start, end, name in turns]
    return diarizer.diarize(open_audio(0.1 * sum(tones, 0 * time)))


def test_overlap_and_short_turns_go_to_their_speakers(diarizer):
    result = diarized(diarizer, TURNS, 53)
    assert len(result.speakers) == 4 and len(result.turns) == len(TURNS)
    assert diarization_errors(TURNS, result.turns, collar=0.03).rate == 0


@pytest.mark.parametrize("turns", [[], [Annotation(0.5, 2, "a")], [Annotation(0.5, 2.5, "a"), Annotation(1, 2, "b")]])
def test_a_recording_shorter_than_a_chunk(diarizer, turns):
    """In the last, one voice is never heard alone."""
    assert diarization_errors(turns, diarized(diarizer, turns, 3).turns, collar=0.03).rate == 0


def test_speech_that_the_segmentation_model_misses_altogether_still_gets_turns(diarizer, monkeypatch):
    def nobody(waveforms, lengths):
        return np.tile(np.where(powerset(3, 2).any(1), -20.0, 0.0), (len(waveforms), 589, 1)).astype(np.float32)

    nobody.batch_samples = Segmenter.batch_samples
    monkeypatch.setattr(diarizer.segmentation, "_runtime", nobody)
    samples = conversation(TALKERS[:1])[0].sum(1)
    assert diarizer.diarize(open_audio(samples, SAMPLE_RATE)).turns
