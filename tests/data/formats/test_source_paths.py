import numpy as np
import pytest

from wavesmith.audio.synthetic import write_wav
from wavesmith.data.formats.source_paths import recording_at, source_path_of
from wavesmith.data.recording import Recording


@pytest.mark.parametrize("name", ["a.wav", "take #2.wav", "a#t=1,2", "a#channel=1", "a#", "a#t=1,2#"])
@pytest.mark.parametrize(
    ("place", "fragment"),
    [
        ({}, ""),
        ({"start": 5, "end": 8}, "#t=5,8"),
        ({"start": 0.00001}, "#t=0.00001,"),
        ({"channel": 0}, "#channel=0"),
        ({"end": 100, "channel": 1}, "#t=0,100&channel=1"),
    ],
)
def test_a_recording_comes_back_from_its_text(tmp_path, name, place, fragment):
    recording = Recording("id", str(tmp_path / name), **place)
    text = source_path_of(recording)
    assert text.startswith(recording.path + fragment)
    assert recording_at(text)._replace(id="id") == recording


def test_samples_become_seconds_and_a_table_with_times_has_only_the_channel(tmp_path):
    write_wav(tmp_path / "a.wav", np.ones(10), 8000)
    recording = Recording("a", str(tmp_path / "a.wav"), start=4000, end=8000, in_samples=True, channel=0)
    assert source_path_of(recording) == f"{recording.path}#t=0.5,1&channel=0"
    assert source_path_of(recording, with_span=False) == f"{recording.path}#channel=0"
