"""Linking, on synthetic vectors whose people are known."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

from wavesmith.apps.recurring import linking, neighbours
from wavesmith.apps.recurring.linking import NEW, halves, link
from wavesmith.apps.recurring.profiles import Profiles, profile_of

SIZE = 128
SCALES = [pytest.param(0.0, 0.6, id="wide"), pytest.param(0.5, 0.78, id="narrow"), pytest.param(0.9, 0.96, id="tiny")]
"""The cosines of strangers' windows and of one person's."""


def directions(count, random):
    """They leave the first axis to what all voices share."""
    drawn = random.standard_normal((count, SIZE)) * np.arange(SIZE).astype(bool)
    return drawn / np.linalg.norm(drawn, axis=1, keepdims=True)


def profiles_of(people, stranger=0.0, own=0.6, windows=8, recordings=None, session=0.1, seed=0):
    random = np.random.default_rng(seed)
    people = np.array(people)
    windows = np.broadcast_to(windows, len(people)).astype(float)
    voices = directions(people.max() + 1, random)[people]
    voices = (1 - session) ** 0.5 * voices + session**0.5 * directions(len(people), random)
    vectors = stranger**0.5 * np.eye(SIZE)[0] + (own - stranger) ** 0.5 * voices
    vectors += np.sqrt((1 - own) / windows[:, None]) * directions(len(people), random)
    recordings = np.arange(len(people)) if recordings is None else np.array(recordings)
    return Profiles(vectors.astype(np.float32), windows, np.full(len(people), stranger), recordings)


def linked(profiles):
    return link(profiles, np.full(len(profiles.windows), NEW))


@pytest.mark.parametrize(("stranger", "own"), SCALES)
@pytest.mark.parametrize("people", [[0], [0, 0], [0, 1], [0, 1, 0, 2], [0] * 60, [0, 1] * 100, [*range(40)] * 3])
def test_people_are_found_at_any_models_scale_and_in_any_company(people, stranger, own):
    assert adjusted_rand_score(people, linked(profiles_of(people, stranger, own))) == 1


def test_thousands_who_are_heard_once_stay_apart_and_the_others_are_found():
    people = np.r_[[0] * 1000, np.repeat(np.arange(1, 201), 2), np.arange(201, 3201)]
    clusters = linked(profiles_of(people))
    assert len(set(clusters[:1000])) == 1
    assert (clusters[1000:1400:2] == clusters[1001:1400:2]).mean() > 0.98
    assert (np.bincount(clusters)[clusters[1400:]] > 1).mean() < 0.02


def test_a_speaker_whom_diarization_divided_is_mended():
    people = [0, 0, 1, 2, 2]
    profiles = profiles_of(people, windows=[20, 0.7, 9, 6, 6], recordings=[1] * 5, session=0.2)
    assert adjusted_rand_score(people, linked(profiles)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_clusters_are_those_of_scipys_average_linkage(seed, monkeypatch):
    profiles = profiles_of(np.arange(13) % 3, session=0.5, seed=seed)
    space, _ = linking._fitted(profiles)
    units = space.vectors / space.lengths()[:, None]
    tree = linkage(squareform(2 - units @ units.T, checks=False), "average")
    for least in (0.05, 0.3, 0.5):
        monkeypatch.setattr(linking, "_fitted", lambda _, least=least: (space, least))
        assert adjusted_rand_score(fcluster(tree, 2 - least, "distance"), linked(profiles)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_given_clusters_are_kept_and_take_in_their_own(seed):
    people = np.random.default_rng(seed).integers(12, size=60)
    people[:3] = 0
    given = np.where(np.arange(60) < 25, people * 3 + 2, NEW)
    given[0] = 100
    clusters = link(profiles_of(people, seed=seed), given)
    assert (clusters[:25] == given[:25]).all()
    assert adjusted_rand_score(people, np.where(clusters == 100, 2, clusters)) == 1


def test_a_voice_with_no_window_is_nobody_else():
    vector, windows = profile_of(np.empty((0, SIZE)), np.empty(0))
    profiles = profiles_of([0, 0, 0, 0])
    profiles.vectors[2:] = vector
    profiles.windows[2:] = windows
    assert adjusted_rand_score([0, 0, 1, 2], linked(profiles)) == 1
    assert len(set(linked(profiles.of_rows(np.array([2, 3]))))) == 2
    assert not len(linked(profiles.of_rows(np.empty(0, int))))


def test_copies_of_one_vector_are_one_person(monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_COMPARED_WITH_ALL", 100)
    assert len(set(linked(profiles_of([0]).of_rows(np.zeros(700, int))))) == 1


def test_halves_sets_the_lesser_voice_apart():
    people = np.array([0, 1, 0, 0, 0, 1, 0])
    assert (halves(profiles_of(people)) == people).all()
