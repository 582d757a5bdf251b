"""`voices`, and `search` among voices. Diarization is replaced by a script, so that the vectors are fixed."""

import csv
import json
import shutil
import wave
import zlib

import numpy as np
import pandas as pd
import pytest

import wavesmith
from conversations import write_sound
from support import ROOT
from wavesmith import WavesmithError
from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.survey import Survey
from wavesmith.apps.gallery.voices import Voices
from wavesmith.apps.index.editor import editing
from wavesmith.apps.index.records import Indexed
from wavesmith.apps.recurring import indexing
from wavesmith.apps.recurring.records import Appearance, as_details
from wavesmith.data.formats.rttm import read_rttm

MODEL = ROOT / "tests/stored/format-1/speaker"


def direction(text, size=128):
    drawn = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(size)
    return drawn / np.linalg.norm(drawn)


def vector_of(person, file):
    """`ann+bob` sounds like both."""
    voice = sum(map(direction, person.split("+")))
    return (0.75 * voice / np.linalg.norm(voice) + 0.25 * direction(f"{person} {file}")).astype(np.float16)


class Archive:
    """In each file, speaker n talks from n to n + 0.4 s, and from n + 0.5 to n + 0.9 s."""

    def __init__(self, home):
        self.folder = home / "archive"
        self.index = home / "index"
        self.casts = {}
        self.saves = 0

    def add(self, **casts):
        for name, cast in casts.items():
            self.casts[f"{name}.wav"] = cast.split()
            self.saves += 1
            write_sound(self.folder / f"{name}.wav", np.random.default_rng(self.saves).normal(0, 0.1, 48_000))
        return wavesmith.index(MODEL, self.folder, out=self.index, workers=1)

    def indexed(self, clip):
        cast = self.casts[clip.name]
        own = [Appearance(n, None, 10, 0, [n, n + 0.4], [[n, n + 0.4], [n + 0.5, n + 0.9]]) for n in range(len(cast))]
        vectors = np.array([vector_of(person, clip.name) for person in cast], np.float16).reshape(-1, 128)
        return Indexed(0, 3, vectors, as_details(own))

    def speakers(self, **options):
        """For each file, in the order of its cast."""
        found = {}
        for turn in wavesmith.voices(self.index, **options).turns:
            found.setdefault(turn.path.removesuffix(".wav"), {})[int(turn.start)] = turn.speaker
        return {name: " ".join(own.values()).replace("speaker", "") for name, own in found.items()}

    def holds(self, person, file):
        stored = vector_of(person, f"{file}.wav").tobytes()
        return any(stored in path.read_bytes() for path in self.index.rglob("*") if path.is_file())


@pytest.fixture
def archive(tmp_path, monkeypatch):
    archive = Archive(tmp_path)
    monkeypatch.setattr(indexing._Profiler, "_indexed", lambda _, clip: archive.indexed(clip))
    archive.add(b="bob ann", c="ann cat", d="bob ann", quiet="")
    return archive


@pytest.fixture
def gallery(tmp_path):
    names = ["Ann Lee", "Zed", *(f"Extra {letter}" for letter in "abcdefghijklmnop")]
    people = [name for name in names for _ in range(3)]
    vectors = np.array([vector_of(name.lower().removesuffix(" lee"), row) for row, name in enumerate(people)], "f4")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    voices = Voices.of(people, list(map(str, range(54))), np.arange(54, dtype=np.uint64), vectors)
    GalleryFolder(tmp_path / "gallery").write(voices, Survey.of(voices), wavesmith.load(MODEL))
    return tmp_path / "gallery"


def test_each_person_has_one_label_which_stays_as_the_archive_changes(archive):
    first = {"b": "2 1", "c": "1 3", "d": "2 1"}
    assert archive.speakers() == first
    archive.add(a="dan cat", aa="dan", ab="dan", ac="dan")
    assert archive.speakers() == first | {"a": "4 3", "aa": "4", "ab": "4", "ac": "4"}
    for name in ("a", "aa", "ab", "ac"):
        (archive.folder / f"{name}.wav").unlink()
    (archive.folder / "c.wav").rename(archive.folder / "z.wav")
    archive.add(e="eve")
    assert archive.speakers() == {"b": "2 1", "z": "1 3", "d": "2 1", "e": "5"}


def test_the_command_writes_turns_people_and_clips(archive, cli, tmp_path):
    outputs = ("--out", tmp_path / "turns.csv", "--people", tmp_path / "people.csv", "--clips", tmp_path / "clips")
    code, output, _ = cli("voices", archive.index, *outputs, "--name", "speaker1", "=Ann Lee")
    assert code == 0 and output.splitlines()[1].split()[:5] == ["speaker1", "=Ann", "Lee", "0:00:02", "3"]
    turns = list(csv.reader((tmp_path / "turns.csv").open()))
    assert turns[0] == ["path", "start", "end", "speaker", "source_path"] and len(turns) == 13
    assert turns[3] == ["b.wav", "1", "1.4", "'=Ann Lee", str(archive.folder / "b.wav")]
    people = pd.read_csv(tmp_path / "people.csv")
    assert people.seconds.tolist() == [2.4, 1.6, 0.8] and people.columns[-1] == "source_path"
    with wave.open(str(tmp_path / "clips/speaker3.wav")) as clip, wave.open(str(archive.folder / "c.wav")) as whole:
        heard = np.frombuffer(clip.readframes(10**6), "<i2")
        assert np.abs(heard - np.frombuffer(whole.readframes(10**6), "<i2")[16_000:22_400]).max() <= 16
    (archive.folder / "c.wav").unlink()
    code, output, _ = cli(
        "voices", archive.index, "--out", tmp_path / "turns.rttm", "--clips", tmp_path / "c", "--json"
    )
    assert code == 0 and "no clip of" in json.loads(output)["warnings"][0]
    assert [turn.speaker for turn in read_rttm(tmp_path / "turns.rttm")["c"]] == ["=Ann_Lee"] * 2 + ["speaker3"] * 2


def test_results_go_into_pandas(archive):
    found = wavesmith.voices(archive.index)
    people = pd.DataFrame(found.people).set_index("label")
    turns = pd.DataFrame(found.turns)
    assert (turns.end - turns.start).groupby(turns.speaker).sum().to_dict() == pytest.approx(people.seconds.to_dict())


def test_enrol_refuses_the_labels_as_anonymous(archive, tmp_path):
    wavesmith.voices(archive.index, out=tmp_path / "turns.csv")
    with pytest.raises(WavesmithError, match="anonymous"):
        wavesmith.enrol(MODEL, tmp_path / "turns.csv", out=tmp_path / "gallery")


def test_a_name_and_a_merge_hold_for_new_files(archive):
    archive.speakers(merge={"speaker3": "speaker1"}, name={"speaker1": "Ann"})
    archive.add(e="cat bob", f="ann")
    assert archive.speakers() == {"b": "2 Ann", "c": "Ann Ann", "d": "2 Ann", "e": "Ann 2", "f": "Ann"}
    assert archive.speakers(name={"ANN": "speaker1"})["f"] == "1"


@pytest.mark.parametrize("places", [["e.wav", "f.wav@0.2"], []])
def test_a_split_holds_for_new_files(archive, places):
    twin = "ann+ann+twin"
    archive.add(e=twin, f=f"{twin} ann")
    assert archive.speakers()["f"] == "1 1"
    archive.speakers(split={"speaker1": places})
    archive.add(g=f"ann {twin}")
    assert archive.speakers() == {"b": "2 1", "c": "1 3", "d": "2 1", "e": "4", "f": "4 1", "g": "1 4"}


def test_a_file_that_is_saved_anew_keeps_its_names(archive):
    archive.speakers(name={"speaker3": "Cat"})
    assert archive.add(c="ann cat")["new"] == 1
    assert archive.speakers()["c"] == "1 Cat"


def test_a_removed_person_leaves_the_disk_and_does_not_come_back(archive):
    archive.speakers(name={"speaker1": "Annabel"})
    archive.add(e="ann")
    assert all(archive.holds("ann", file) for file in "bcde")
    rest = {"b": "2", "c": "3", "d": "2"}
    assert archive.speakers(remove="Annabel") == rest
    assert not any(archive.holds("ann", file) for file in "bcde") and archive.holds("bob", "b")
    assert b"Annabel" not in (archive.index / "recordings.sqlite").read_bytes()
    assert archive.add()["new"] == 0
    (archive.folder / "d.wav").rename(archive.folder / "moved.wav")
    archive.add()
    shutil.copy(archive.folder / "c.wav", archive.folder / "copy.wav")
    archive.casts["copy.wav"] = archive.casts["c.wav"]
    assert archive.add(b="bob ann", moved="bob ann")["new"] == 3
    assert not any(archive.holds("ann", file) for file in ("b", "copy", "moved"))
    assert archive.speakers() == {"b": "2", "c": "3", "copy": "3", "moved": "2"}
    assert archive.speakers(remove=["speaker2", "speaker3"]) == {}


def test_only_a_removal_has_to_wait_for_a_running_index(archive):
    with editing(archive.index):
        assert archive.speakers(name={"speaker3": "Cat"})["c"] == "1 Cat"
        with pytest.raises(WavesmithError, match="another command"):
            archive.speakers(remove="Cat")


def test_a_gallery_names_the_enrolled_unless_the_user_says_otherwise(archive, gallery):
    archive.add(e="ann+ann+twin")
    assert archive.speakers(gallery=gallery) == {"b": "2 Ann Lee", "c": "Ann Lee 3", "d": "2 Ann Lee", "e": "Ann Lee"}
    split = archive.speakers(gallery=gallery, split={"speaker1": "e.wav"})
    assert (split["c"], split["e"]) == ("Ann Lee 3", "4")
    assert archive.speakers()["c"] == "1 3"
    assert archive.speakers(gallery=gallery, remove="ann lee")["c"] == "3"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": {"speaker9": "Ida"}}, "nobody in it"),
        ({"name": {"speaker1": "speaker2"}}, "anonymous"),
        ({"name": {"speaker1": "Ida", "speaker2": "IDA"}}, "already the name"),
        ({"name": "Ida"}, "expected a dictionary"),
        ({"merge": {"speaker1": "speaker1"}}, "one person already"),
        ({"split": {"speaker2": "c.wav"}}, "does not speak in"),
        ({"split": {"speaker2": ["b.wav", "d.wav"]}}, "that is all of"),
        ({"split": {"speaker3": []}}, "cannot be divided"),
        ({"remove": ["speaker1", "Ida"]}, "nobody in it"),
        ({"remove": "speaker1", "out": "turns.doc"}, "must end in"),
        ({"false_accept": 0.1}, "need"),
    ],
)
def test_a_mistake_changes_nothing(archive, options, cause):
    before = archive.speakers()
    with pytest.raises(WavesmithError, match=cause):
        archive.speakers(**options)
    assert archive.speakers() == before


def test_an_index_of_sounds_has_no_voices(archive, tmp_path):
    with pytest.raises(WavesmithError, match="speaker model"):
        wavesmith.index("spectrum", archive.folder, out=tmp_path / "sounds", max_speakers=3)
    wavesmith.index("spectrum", archive.folder / "b.wav", out=tmp_path / "sounds", workers=1)
    with pytest.raises(WavesmithError, match="holds sounds"):
        wavesmith.voices(tmp_path / "sounds")


def found_in(archive, *examples, **options):
    """Each speaker who was found, as the file's letter and their place in its cast."""
    hits = wavesmith.search(archive.index, *examples, **options)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    return sorted({f"{hit.path.removesuffix('.wav')}{int(hit.start)}" for hit in hits})


def test_a_person_is_found_by_times_by_label_and_by_name_with_no_audio(archive, gallery, tmp_path):
    example = {"path": [str(archive.folder / "b.wav")], "start": [1.0], "end": [1.9]}
    assert found_in(archive, pd.DataFrame(example)) == ["b1", "c0", "d1"]
    assert "cannot hold a false-accept rate" in wavesmith.search(archive.index, pd.DataFrame(example)).warnings[0]
    archive.speakers(name={"speaker2": "Bob"})
    archive.add(e="cat bob")
    archive.folder.rename(tmp_path / "away")
    assert found_in(archive, "ann lee", gallery=gallery) == ["b1", "c0", "d1"]
    assert found_in(archive, "Zed", gallery=gallery) == []
    assert found_in(archive, "Bob") == found_in(archive, "speaker2") == ["b0", "d0", "e1"]
    assert len(wavesmith.search(archive.index, "Bob", per_file=1)) == 3
    assert len(wavesmith.search(archive.index, "Bob", top=4)) == 4


def test_a_counter_example_and_a_split_set_a_voice_aside(archive, gallery):
    archive.add(e="ann+ann+twin", f="ann+ann+twin")
    assert len(found_in(archive, "Ann Lee", gallery=gallery)) == 5
    assert found_in(archive, "Ann Lee", gallery=gallery, not_=archive.folder / "e.wav") == ["b1", "c0", "d1"]
    archive.speakers(split={"speaker1": []})
    assert found_in(archive, "speaker1") == ["b1", "c0", "d1"]


def test_strangers_are_accepted_at_about_the_rate_asked_for(archive):
    archive.add(**{f"crowd{file}-": " ".join(f"one{file}-{n}" for n in range(50)) for file in range(6)})
    archive.speakers()
    hits = [wavesmith.search(archive.index, f"speaker{number}", false_accept=0.05) for number in range(10, 30)]
    strangers = sum(len(own) / 2 - 1 for own in hits)
    assert 0.02 < strangers / 20 / 305 < 0.06


@pytest.mark.parametrize(
    ("example", "cause"), [("b.wav", "several voices"), ("quiet.wav", "no speech"), ("lost.wav", "neither a file")]
)
def test_an_example_that_is_not_one_voice_is_refused(archive, example, cause):
    with pytest.raises(WavesmithError, match=cause):
        wavesmith.search(archive.index, archive.folder / example)


def test_the_turns_go_out_as_label_files_and_are_summed_by_person(archive, tmp_path):
    wavesmith.voices(archive.index, out=tmp_path / "turns.csv")
    wavesmith.voices(archive.index, out=tmp_path / "elan", format="elan")
    assert sorted(path.stem for path in (tmp_path / "elan").glob("*.eaf")) == ["b", "c", "d", "quiet"]
    wavesmith.convert(tmp_path / "elan", out=tmp_path / "back.csv")
    counts = wavesmith.summarise(tmp_path / "back.csv")
    assert counts == wavesmith.summarise(tmp_path / "turns.csv")
    assert [row["label"] for row in counts] == ["speaker1", "speaker2", "speaker3"]
