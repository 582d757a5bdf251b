"""Clustering, on vectors drawn around known speakers."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from wavesmith.apps.diarization.clustering import Windows, cluster, likeness_to_speakers


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def drawn(speakers, turns, seed, stranger=0.0, noise=1.0, alike=0.0):
    """Each turn is three windows. A shorter window is noisier, and `stranger` is the cosine of two voices.

    `alike` is the cosine of these voices without their noise, over and above that of strangers.
    """
    random = np.random.default_rng(seed)
    truth = np.repeat(np.resize(random.permutation(speakers), turns), 3)
    weights = random.uniform(0.5, 1, len(truth))
    voices = unit(random.standard_normal((speakers, 192)))
    voices = (1 - alike) ** 0.5 * voices + alike**0.5 * unit(np.ones(192))
    own = unit(voices[truth] + noise * unit(random.standard_normal((len(truth), 192))) / np.sqrt(weights[:, None]))
    vectors = np.c_[own * np.sqrt(1 - stranger), np.full(len(truth), np.sqrt(stranger))]
    return Windows(vectors, weights, np.zeros(len(truth), int), [], stranger), truth


@pytest.mark.parametrize(("stranger", "noise"), [(0, 0.3), (0, 1.2), (0.5, 0.8), (0.95, 0.8)])
@pytest.mark.parametrize("speakers", [1, 2, 7])
def test_the_speakers_are_found_whatever_the_scale_of_the_models_cosines(speakers, stranger, noise):
    for seed in range(3):
        windows, truth = drawn(speakers, 3 * speakers, seed, stranger, noise)
        assert adjusted_rand_score(truth, cluster(windows)) == 1


@pytest.mark.parametrize("stranger", [0, 0.6])
@pytest.mark.parametrize("speakers", [5, 7])
def test_similar_voices_are_told_apart(speakers, stranger):
    for seed in range(3):
        windows, truth = drawn(speakers, 4 * speakers, seed, stranger, 0.8, alike=0.6)
        assert adjusted_rand_score(truth, cluster(windows)) == 1


def test_a_sound_that_never_holds_the_floor_is_no_speaker_and_a_person_who_says_as_little_is():
    windows, truth = drawn(4, 200, 0)
    random = np.random.default_rng(1)
    fifth = unit(unit(random.standard_normal(192)) + unit(random.standard_normal((15, 192))))
    for rows, count in ((np.arange(15) * 40, 4), (np.arange(15) // 3 * 120 + np.arange(15) % 3, 5)):
        vectors = windows.vectors.copy()
        vectors[rows, :192] = fifth
        labels = cluster(replace(windows, vectors=vectors))
        assert labels.max() + 1 == count and adjusted_rand_score(np.delete(truth, rows), np.delete(labels, rows)) == 1


def test_a_long_meeting_keeps_its_count_through_the_blocks():
    windows, truth = drawn(12, 600, 0)
    assert adjusted_rand_score(truth, cluster(windows)) == 1


def test_a_long_meetings_noise_makes_no_speaker():
    windows, truth = drawn(4, 400, 0)
    random = np.random.default_rng(1)
    rows = random.choice(len(truth), 40, replace=False)
    windows.vectors[rows, :192] = unit(
        unit(random.standard_normal(192)) + 1.6 * unit(random.standard_normal((40, 192)))
    )
    labels = cluster(windows)
    assert labels.max() == 3 and adjusted_rand_score(np.delete(truth, rows), np.delete(labels, rows)) == 1


def test_a_stray_sound_does_not_take_a_given_speakers_place():
    windows, truth = drawn(3, 30, 0)
    windows.vectors[40] = -unit(windows.vectors.mean(0))
    labels = cluster(windows, 3, 3)
    assert adjusted_rand_score(np.delete(truth, 40), np.delete(labels, 40)) == 1


def test_any_bounds_are_kept():
    random = np.random.default_rng(0)
    for seed in range(30):
        windows, _ = drawn(random.integers(1, 6), 8, seed)
        least, most = np.sort(random.integers(1, 12, 2)).tolist()
        labels = cluster(windows, least, most)
        assert least <= len(set(labels)) == likeness_to_speakers(windows, labels).shape[1] <= most


def test_one_voice_on_two_tracks_is_two_speakers():
    windows, _ = drawn(1, 6, 0)
    windows.tracks[9:] = 1
    assert adjusted_rand_score(windows.tracks, cluster(windows)) == 1
