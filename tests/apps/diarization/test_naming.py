"""Dividing a speaker by a gallery, on fixed vectors. The clustering has put everyone into one speaker."""

from types import SimpleNamespace

import numpy as np
import pytest

from wavesmith.apps.diarization.clustering import Windows
from wavesmith.apps.diarization.naming import divided_by_name
from wavesmith.apps.gallery.naming import Namer
from wavesmith.apps.gallery.survey import OperatingPoint
from wavesmith.apps.gallery.voices import Voices

ANN, BOB, STRANGER, NOISE, OTHER_NOISE = np.eye(5, dtype=np.float32)
NAMER = Namer(
    SimpleNamespace(_calibration=None),
    Voices.of(["Ann", "Bob"], ["a", "b"], np.arange(2, dtype=np.uint64), np.array([ANN, BOB])),
    OperatingPoint(0.7),
    None,
)


def faint(voice, noise):
    """It scores 0.66, under the threshold. Two with different noise score 0.78 together."""
    return 0.66 * voice + 0.75 * noise


def divided(vectors, frames=200, most=None):
    spans = [[(300 * row, 300 * row + frames)] for row in range(len(vectors))]
    labels = np.zeros(len(spans), int)
    windows = Windows(np.array(vectors), np.full(len(spans), frames / 200), labels, [], 0.0)
    return divided_by_name(NAMER, windows, spans, labels, most).tolist()


@pytest.mark.parametrize(
    ("vectors", "expected"),
    [
        ([ANN, BOB, ANN, BOB], [0, 1, 0, 1]),
        ([ANN, STRANGER, ANN, BOB], [0, 2, 0, 1]),
        ([ANN, faint(ANN, NOISE), ANN], [0, 0, 0]),
        ([ANN, faint(BOB, NOISE), faint(BOB, OTHER_NOISE)], [0, 1, 1]),
        ([STRANGER, NOISE, faint(BOB, OTHER_NOISE)], [0, 0, 0]),
    ],
)
def test_each_person_and_the_strangers_become_speakers(vectors, expected):
    assert divided(vectors) == expected


def test_a_moment_of_another_voice_makes_no_speaker():
    assert divided([ANN, ANN, ANN, STRANGER], frames=100) == [0, 0, 0, 0]


def test_the_most_speakers_that_were_asked_for_are_kept():
    assert divided([ANN, BOB], most=1) == [0, 0] and divided([ANN, BOB], most=2) == [0, 1]
