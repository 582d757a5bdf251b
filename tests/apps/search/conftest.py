import pytest

import wavesmith
from archives import write_archive, write_scene


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """The working folder holds archive/, its index/, and examples of two calls, apart and together."""
    monkeypatch.chdir(tmp_path)
    planted = write_archive(tmp_path / "archive")
    write_scene(tmp_path / "rising.wav", 100, 1, [(0.4, "rising")], level=0.02)
    write_scene(tmp_path / "low.wav", 101, 1, [(0.4, "low")], level=0.02)
    write_scene(tmp_path / "both.wav", 102, 1, [(0.2, "rising"), (0.6, "low")], level=0.02)
    wavesmith.index("spectrum", "archive", out="index", workers=1)
    return planted
