import numpy as np
import pytest

from wavesmith.audio.synthetic import write_wav
from wavesmith.data.formats.source_paths import recording_at, source_path_of
from wavesmith.data.recording import Recording
from wavesmith.data.sources import list_recordings
from wavesmith.files import write_csv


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


def given_back(folder, header, rows):
    write_csv(folder / "table.csv", [*header.split(), "source_path"], rows)
    return list_recordings(folder / "table.csv").recordings


def test_our_table_finds_its_audio_from_any_folder_or_else_beside_it(tmp_path):
    path = tmp_path / "data/=a #1.wav"
    write_wav(path, np.ones(10))
    rows = [["=a #1.wav#5-8", "@home", 0.9, f"{path}#t=5,8&channel=1"], ["=a #1.wav", "unsure", 0.1, path]]
    expected = [Recording(rows[0][0], str(path), "@home", start=5, end=8, channel=1), Recording(rows[1][0], str(path))]
    assert given_back(tmp_path / "elsewhere", "path label confidence", rows) == expected
    moved = path.parent.rename(tmp_path / "moved")
    assert given_back(moved, "path label confidence", rows) == [
        r._replace(path=str(moved / path.name)) for r in expected
    ]


def test_rows_with_one_span_are_one_recording(tmp_path):
    spans = [(1, 2, "x"), (1, 2, "y"), (1.5, 3, "x"), (4, 5, "")]
    rows = [["a.wav", *span, tmp_path / "a.wav"] for span in spans]
    events = given_back(tmp_path, "path start end label", rows)
    assert [(r.id, r.label) for r in events] == [("a.wav#1-2", "x;y"), ("a.wav#1.5-3", "x"), ("a.wav#4-5", "")]
    assert [r.speaker for r in given_back(tmp_path, "path start end speaker", rows)] == ["", "x", ""]


def test_identify_names_the_speaker(tmp_path):
    rows = [[f"{n}.wav", name, 0.5, tmp_path / f"{n}.wav"] for n, name in enumerate(["Ann", ""])]
    assert [r.speaker for r in given_back(tmp_path, "path name score", rows)] == ["Ann", ""]


def test_samples_become_seconds_and_a_table_with_times_has_only_the_channel(tmp_path):
    write_wav(tmp_path / "a.wav", np.ones(10), 8000)
    recording = Recording("a", str(tmp_path / "a.wav"), start=4000, end=8000, in_samples=True, channel=0)
    assert source_path_of(recording) == f"{recording.path}#t=0.5,1&channel=0"
    assert source_path_of(recording, with_span=False) == f"{recording.path}#channel=0"
