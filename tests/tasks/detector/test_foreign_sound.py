"""What keeps a detector from finding events in other sounds, on fixed inputs."""

import numpy as np
import pytest
import torch

import wavesmith
from wavesmith.audio.synthetic import write_wav
from wavesmith.data.corpus import load_corpus
from wavesmith.metrics.events import as_events
from wavesmith.tasks.detector.data import EventCorpus
from wavesmith.tasks.detector.decoding import Rule
from wavesmith.tasks.detector.demo import write_calls
from wavesmith.tasks.detector.fitting import Stretch, with_least_peaks
from wavesmith.tasks.detector.refusal import Refusal


def test_only_far_frames_lose_and_only_for_a_class_with_many_events():
    random = torch.Generator().manual_seed(0)
    centres = torch.eye(16)[:3] * 10
    frames = centres[torch.arange(600) % 2] + torch.randn(600, 16, generator=random)
    refusal = Refusal(16, 2)
    assert not refusal(centres[None]).any()
    refusal.fit(frames, np.eye(2, dtype=bool)[np.arange(600) % 2], np.array([300, 5]))
    near, _, far = refusal(centres[None])[0].tolist()
    assert near == [0, 0] and far[0] > 3 and far[1] == 0


@pytest.mark.parametrize(("peaks", "least", "most"), [((0.995, 0.999), 0.9, 0.99), ((0.55, 0.999), 0, 0)])
def test_a_high_peak_is_asked_for_only_where_true_hits_have_one(tmp_path, peaks, least, most):
    write_calls(tmp_path, range(1))
    probabilities = np.zeros((800, 1))
    for number in range(20):
        probabilities[40 * number : 40 * number + 10] = peaks[number % 2]
    truth = as_events([(0.4 * number, 0.4 * number + 0.1, 0, 1) for number in range(20)])
    data = EventCorpus.with_events(load_corpus(tmp_path), ["a"], [truth])
    (rule,) = with_least_peaks(data, [Stretch(0, 0.0, probabilities)], [Rule()], 0.01)
    assert least <= rule.least_peak <= most


def test_a_folder_of_other_sound_gets_a_notice_and_one_of_like_sound_does_not(detector_run, tmp_path):
    write_calls(tmp_path / "like", range(100, 104), seconds=2)
    for hertz in (100, 220, 440):
        write_wav(tmp_path / f"hum/{hertz}.wav", 0.1 * np.sin(2 * np.pi * hertz * np.arange(16000) / 16000))
    model = wavesmith.load(detector_run)
    hum = model.detect_all(tmp_path / "hum")
    assert [notice.kind for notice in hum.warnings] == ["unfamiliar"] and not any(hum.values())
    assert not model.detect_all(tmp_path / "like").warnings
