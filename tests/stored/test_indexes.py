"""Indexes of sounds that a release stored, as scripts/store_index.py wrote them with that release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from archives import write_archive, write_scene
from wavesmith.apps.index.snapshot import read_index

STORED = Path(__file__).parent / "format-3/sound-indexes"
EXPECTED = json.loads((STORED / "expected.json").read_text())


def vectors_in(path):
    with read_index(path) as index:
        return np.concatenate([index.vectors(entry) for entry in index.entries()]).astype(int)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_index_gives_its_old_hits_and_grows_with_like_vectors(name, tmp_path):
    index = shutil.copytree(STORED / name, tmp_path / "index")
    hits = wavesmith.search(index, write_scene(tmp_path / "example.wav", 100, 0.3, [(0.1, "rising")]), top=2)
    assert [list(hit[:3]) for hit in hits] == [hit[:3] for hit in EXPECTED[name]]
    assert [hit.score for hit in hits] == pytest.approx([hit[3] for hit in EXPECTED[name]], abs=0.01)
    write_archive(tmp_path / "archive", files=5, seconds=6)
    assert wavesmith.index(index, tmp_path / "archive", out=index)["new"] == 1
    wavesmith.index(index, tmp_path / "archive", out=tmp_path / "fresh")
    assert np.abs(vectors_in(index) - vectors_in(tmp_path / "fresh")).mean() < 0.02
