"""The presets for released models."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import wavesmith
from support import last_weights, small_whisper, sweeps, weights_in
from wavesmith.data.corpus import load_corpus
from wavesmith.tasks.speaker.adaptation import spread_crops
from wavesmith.tasks.speaker.compensation import Compensation

SMALL = {"compensation.crops": 64, "compensation.crop_seconds": 0.7, "batch.size": 8, "backend.crops": 32}
CAMPPLUS = {"kind": "campplus", "planes": 2, "channels": 8, "layers": [1, 1, 1], "growth": 4, "bottleneck": 8}


@pytest.fixture(scope="module")
def released(voices, tmp_path_factory):
    run = tmp_path_factory.mktemp("released")
    settings = {"encoder": CAMPPLUS | {"embedding": 16}, "batch.size": 12, "backend.method": "none"}
    wavesmith.train("speaker", voices, out=run, steps=10, settings=settings | {"backend.crops": 32})
    return run


def test_compensation_is_scikit_learns_ridge():
    random = np.random.default_rng(0)
    pooled = random.standard_normal((200, 6))
    pooled = 3 + 2 * (pooled - pooled.mean(0)) / pooled.std(0)
    errors = pooled @ random.standard_normal((6, 3)) + random.standard_normal((200, 3))
    compensation = Compensation(6, 3)
    compensation.learn(pooled, errors, penalty=3.0)
    expected = Ridge(3.0 * 6 * 2.02**2).fit(pooled, errors).predict(pooled)
    np.testing.assert_allclose(compensation(torch.from_numpy(pooled).float()), expected, atol=1e-4)


def test_crops_are_dealt_evenly_and_never_overlap(voices):
    corpus = load_corpus(voices)
    speakers = np.unique([recording.label for recording in corpus.recordings], return_inverse=True)[1]
    crops = spread_crops(corpus, speakers, 0.5, 48)
    assert set(np.unique([recording.label for recording in crops.recordings], return_counts=True)[1]) == {3}
    assert np.diff(sorted(file.offset for file in crops.files)).min() >= 8000
    assert spread_crops(corpus, speakers, 0.5, 20).content_keys() == crops.content_keys()[:20]


def test_the_start_is_judged_as_it_is_then_compensated_then_tuned(released, voices, tmp_path):
    options = {"init": released, "settings": SMALL, "out": tmp_path / "run"}
    result = wavesmith.train("speaker", voices, steps=1, **options)
    untouched = wavesmith.train("speaker", voices, steps=0, **options | {"out": tmp_path / "start"})
    assert result["start"]["cllr"] == pytest.approx(untouched["cllr"]) and "altered_eer" in result
    embeddings = [wavesmith.load(model).embed(sweeps()) for model in (released, tmp_path / "start")]
    np.testing.assert_allclose(*embeddings, atol=1e-6)

    def moved():
        last = last_weights(tmp_path / "run")
        return [name for name, weight in weights_in(released).items() if not np.array_equal(weight, last[name])]

    assert not moved() and last_weights(tmp_path / "run")["compensation.weight"].any()
    wavesmith.train("speaker", voices, steps=3, **options)
    assert moved() and all(name.startswith("encoder.blocks.2.") and "running" not in name for name in moved())
    wavesmith.export_model(tmp_path / "run", out=tmp_path / "exported")


def test_an_encoder_of_another_task_learns_a_mix_of_its_layers(voices, tmp_path):
    settings = {"batch.size": 9, "batch.crop_seconds": 0.5, "backend.crops": 60}
    init = small_whisper(tmp_path / "whisper")
    wavesmith.train("speaker", voices, out=tmp_path / "run", init=init, steps=3, settings=settings)
    assert last_weights(tmp_path / "run")["encoder.mix"].any()
