import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from wavesmith.tasks.speaker.backend import Backend, BackendSettings
from wavesmith.tasks.speaker.scoring import normalised_scores, unit_length


@pytest.mark.parametrize("norm", ["z", "t", "s"])
def test_score_norms_match_brute_force(norm):
    random = np.random.default_rng(0)
    embeddings, cohort = (unit_length(random.standard_normal((count, 8))) for count in (6, 30))
    pairs = random.integers(6, size=(10, 2))
    expected = []
    for enrol, test in embeddings[pairs]:
        closest = [sorted(cohort @ side)[-7:] for side in (enrol, test)]
        z, t = ((enrol @ test - np.mean(scores)) / np.std(scores) for scores in closest)
        expected.append({"z": z, "t": t, "s": (z + t) / 2}[norm])
    np.testing.assert_allclose(normalised_scores(embeddings, pairs, cohort, norm, 7), expected, rtol=1e-4)


def test_back_ends_whiten_and_match_scikit_learns_lda():
    random = np.random.default_rng(0)
    classes = np.arange(600) % 6
    vectors = (3 * random.standard_normal((6, 5))[classes] + random.standard_normal((600, 5))) @ random.random((5, 5))

    def transformed(**settings):
        backend = Backend(5, BackendSettings(shrinkage=1e-9, **settings))
        backend.fit(vectors, classes)
        return (vectors - backend.mean.numpy()) @ backend.projection.numpy()

    np.testing.assert_allclose(np.cov(transformed(method="whiten").T, bias=True), np.eye(5), atol=1e-3)
    expected = LinearDiscriminantAnalysis(n_components=3).fit_transform(vectors, classes)
    np.testing.assert_allclose(abs(transformed(method="lda", dimensions=3)), abs(expected), rtol=0.01, atol=1e-3)
