"""The windows into which detected speech is cut."""

import numpy as np

from wavesmith.apps.diarization.detected import DetectedSpeech
from wavesmith.audio.decode import read_audio
from wavesmith.audio.tape import Tape
from wavesmith.inference.vad import conversation_probabilities, probable_segments


def windows_of(spans, levels):
    """The spans are in the detector's own frames, of 32 ms."""
    probabilities = np.zeros(round(len(levels) / 3.2))
    for first, end in spans:
        probabilities[first:end] = 1
    return DetectedSpeech(probabilities, levels, None).windows


def test_unbroken_speech_is_cut_where_it_is_quietest():
    levels = np.zeros(480)
    levels[[20, 130, 310]] = [-30, -10, -20]
    assert windows_of([(0, 150)], levels) == [[(0, 130)], [(130, 310)], [(310, 480)]]


def test_short_words_share_a_window_unless_the_pause_is_long():
    words = [(0, 15), (20, 35), (60, 75), (80, 95)]
    assert windows_of(words, np.zeros(320)) == [[(0, 48), (60, 112)], [(188, 240), (252, 304)]]


def test_windows_hold_all_the_speech_once_and_in_order():
    random = np.random.default_rng(0)
    for _ in range(30):
        edges = np.cumsum(random.choice([5, 10, 20, 150], 20))
        windows = windows_of(edges.reshape(-1, 2), random.normal(size=edges[-1] * 16 // 5))
        frames = [frame for window in windows for span in window for frame in range(*span)]
        spoken = [frame for first, end in edges.reshape(-1, 2) * 16 // 5 for frame in range(first - 4, end)]
        assert frames == spoken and all(sum(end - first for first, end in window) <= 200 for window in windows)


def test_a_faint_remark_in_a_noisy_meeting_is_heard(shared):
    tape = Tape.of([read_audio(shared / "conversations/ami_trn01.opus")])
    assert any(start < 3.2 < end for start, end in probable_segments(conversation_probabilities(tape), 0.3))
