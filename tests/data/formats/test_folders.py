"""Folders that come divided into parts, and Hugging Face's audiofolder."""

import shutil
from collections import Counter

import pytest

import wavesmith
from wavesmith.audio.synthetic import write_words
from wavesmith.data.corpus import load_corpus
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sources import list_recordings


@pytest.fixture(scope="module")
def divided(tmp_path_factory):
    folder = tmp_path_factory.mktemp("divided")
    for part, speakers in {"Train": range(4), "dev": range(4, 6), "test": range(6, 7)}.items():
        write_words(folder / part, speakers, words=2)
    return folder


@pytest.mark.parametrize(("part", "count"), [("train", 8), ("valid", 4), ("test", 2), (None, 14)])
def test_a_part_is_no_label(divided, tmp_path, part, count):
    wavesmith.prepare(divided, out=tmp_path / "prepared")
    for source in (divided, tmp_path / "prepared"):
        corpus = load_corpus(source, ReadOptions(part))
        assert len(corpus) == count and {recording.label for recording in corpus.recordings} == {"word0", "word1"}
        assert corpus.recordings[0].session.startswith("synthetic")


def test_parts_can_be_labels_only_where_that_is_asked_for(divided, tmp_path):
    assert {r.label for r in list_recordings(divided, ReadOptions(plain_folders=True)).recordings} == {
        "Train",
        "dev",
        "test",
    }
    for name in ("train", "test", "car"):
        write_words(tmp_path / name, range(1), words=1)
    listing = list_recordings(tmp_path)
    assert {r.part for r in listing.recordings} == {"train", "test", "car"} and "part: car (1)" in listing.warnings[0]
    assert [r.label for r in load_corpus(tmp_path, ReadOptions("train")).recordings] == ["word0"]


def test_an_audiofolder_takes_its_labels_from_its_metadata(divided, tmp_path):
    for part, source in (("train", "Train"), ("test", "test")):
        (tmp_path / part).mkdir()
        rows = ["file_name,label,speaker"]
        for number, clip in enumerate(sorted((divided / source).rglob("*.wav"))):
            shutil.copy(clip, tmp_path / part / f"{number}.wav")
            rows.append(f"{number}.wav,{clip.parts[-3]},{clip.parts[-2]}")
        (tmp_path / part / "metadata.csv").write_text("\n".join(rows))
    training = load_corpus(tmp_path, ReadOptions("train"))
    assert [r.label for r in training.recordings] == 4 * ["word0"] + 4 * ["word1"]
    assert training.recordings[1][:1] + training.recordings[1][3:4] == ("train/1.wav", "synthetic001")
    assert len(load_corpus(tmp_path / "test", ReadOptions("test"))) == 2


@pytest.mark.parametrize("name", ["audiofolder", "splits"])
def test_the_real_cases(shared, name):
    corpus = load_corpus(shared / "cases" / name, ReadOptions("train"))
    assert Counter(recording.label for recording in corpus.recordings) == {"yes": 8, "no": 8, "up": 8}
