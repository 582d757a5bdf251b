"""Enrolling and changing a gallery, with stored models, so that nothing is trained."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import wavesmith
from support import ROOT
from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.turns import without_overlaps
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model

WORK = ROOT / "tests/stored/format-2/work"
MODEL = WORK / "calibrated"
EXPORT = WORK / "exported-speaker"
OTHER = ROOT / "tests/stored/format-1/presets/speaker-ge2e"
NAMES = ["Ann", "Bob", "José M"]


@pytest.fixture
def people(new_voices, tmp_path):
    for number, name in enumerate(NAMES, 100):
        shutil.copytree(new_voices / f"synthetic{number}/session0", tmp_path / "people" / name)
    return tmp_path / "people"


@pytest.fixture
def gallery(people, tmp_path):
    wavesmith.enrol(EXPORT, people, out=tmp_path / "gallery")
    return tmp_path / "gallery"


@pytest.fixture
def meeting(people, tmp_path):
    """Each person speaks for 4 s, in turn."""
    clips = [np.resize(read_audio(path), 32000) for path in sorted(people.rglob("*.wav"))]
    (tmp_path / "meetings").mkdir()
    write_wav(tmp_path / "meetings/monday.wav", np.concatenate(clips))
    return tmp_path / "meetings/monday.wav"


def vectors_of(gallery):
    return GalleryFolder(gallery).read()[0].vectors


def test_a_gallery_outlives_its_model_and_takes_only_an_export_of_it(cli, people, tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "model")
    wavesmith.enrol(model, people, out=tmp_path / "first")
    gallery = (tmp_path / "first").rename(tmp_path / "gallery")
    saved = read_model(model)
    random = np.random.default_rng(0)
    trained = {
        name: array * random.normal(1, 0.1, array.shape).astype(array.dtype) if array.ndim > 1 else array
        for name, array in saved.weights.items()
    }
    replace(saved, weights=trained).write()
    command = ["identify", gallery, people, "--out", tmp_path / "names.csv"]
    assert cli(*command)[0] == cli(*command, "--model", EXPORT)[0] == 0
    assert cli("enrol", gallery / "model", people, "--out", gallery)[0] == 0
    for other in (model, OTHER):
        assert "other weights" in cli(*command, "--model", other)[2]
        assert "other weights" in cli("enrol", other, people, "--out", gallery)[2]
    assert wavesmith.enrol(EXPORT, WORK / "voice.wav", out=gallery, name="Cy")["added"] == 1
    assert read_model(gallery / "model").fingerprint == saved.fingerprint
    shutil.rmtree(gallery / "model")
    assert "no longer at" in cli(*command)[2]
    assert cli("enrol", MODEL, people, "--out", gallery)[0] == cli(*command)[0] == 0


@pytest.mark.parametrize(("name", "model"), [("gallery", "calibrated"), ("gallery-of-export", "exported-speaker")])
def test_an_old_gallery_takes_its_copy_when_it_is_next_written(name, model, tmp_path):
    for folder in (name, model):
        shutil.copytree(WORK / folder, tmp_path / folder)
    gallery = wavesmith.load(tmp_path / name)
    before = gallery.identify(WORK / "voice.wav")
    for equal in (MODEL, EXPORT):
        gallery.use_model(wavesmith.load(equal))
    assert not (tmp_path / name / "model").exists()
    wavesmith.load(tmp_path / name).rename("synthetic015", "Ann")
    shutil.rmtree(tmp_path / model)
    assert wavesmith.load(tmp_path / name).identify(WORK / "voice.wav") == before and "Ann" in gallery.people


def test_an_old_gallery_whose_model_is_gone_still_lets_people_go(tmp_path):
    gallery = wavesmith.load(shutil.copytree(WORK / "gallery", tmp_path / "gallery"))
    gallery.remove("synthetic015")
    assert len(gallery.people) == 15
    wavesmith.enrol(MODEL, WORK / "voice.wav", out=tmp_path / "gallery", name="synthetic015")
    assert gallery.identify(WORK / "voice.wav", threshold=0.999).name == "synthetic015"


def test_an_open_gallery_never_compares_vectors_of_two_models(gallery, people):
    opened = wavesmith.load(gallery)
    opened.identify(people / "Ann/clip0.wav")
    shutil.rmtree(gallery)
    wavesmith.enrol(OTHER, people, out=gallery)
    with pytest.raises(WavesmithError, match="other weights"):
        opened.identify(people / "Ann/clip0.wav")


def test_names_that_differ_in_spaces_or_case_are_one_and_audio_may_be_in_memory(gallery, new_voices):
    opened = wavesmith.load(gallery)
    paths = sorted((new_voices / "synthetic105").rglob("*.wav"))
    samples = read_audio(paths[1]).astype(np.float32)
    forms = {"Ann ": paths[0].read_bytes(), "ann": samples, "A N N": [read_audio(paths[2]), paths[3].read_bytes()]}
    assert [opened.enrol(audio, name=name)["added"] for name, audio in forms.items()] == [1, 1, 2]
    assert opened.enrol(paths, name="ANN")["added"] == 0
    assert opened.people == {"Ann": 6, "Bob": 2, "José M": 2} and None not in opened.clips["Ann"].values()
    assert opened.enrol(np.repeat(samples, 2), sample_rate=32000, name="Cy")["people"] == 4
    assert vectors_of(gallery)[-1] @ opened.model.embed(samples) > 0.99
    with pytest.raises(WavesmithError, match="who speaks"):
        opened.enrol(samples)


def test_people_are_renamed_and_merged_and_one_clip_is_removed(cli, gallery, people, tmp_path):
    names = ["identify", gallery, people / "Bob/clip0.wav", "--threshold=-1", "--out", tmp_path / "names.csv"]
    before = vectors_of(gallery)
    assert "--merge" in cli("gallery", gallery, "--rename", "Ann", "bob")[2]
    assert "anonymous" in cli("gallery", gallery, "--rename", "Ann", "Speaker 2")[2]
    assert "nobody named Cy" in cli("gallery", gallery, "--merge", "Ann", "Cy")[2]
    assert cli(*names)[0] == cli("gallery", gallery, "--rename", "bob", "Rob", "--rename", "Ann", "ANN")[0] == 0
    assert cli(*names)[0] == 0 and ",Rob," in (tmp_path / "names.csv").read_text()
    listed = json.loads(cli("gallery", gallery, "--merge", "joséM", "Rob", "--clips", "--json")[1])
    assert listed["people"] == {"ANN": 2, "Rob": 4}
    assert listed["clips"]["Rob"]["José M/clip1.wav"] == str(people / "José M/clip1.wav")
    assert "has no clip" in cli("gallery", gallery, "--remove-clip", "Ann", "Bob/clip0.wav")[2]
    for clip in ("Bob/clip0.wav", people / "José M/clip1.wav"):
        assert cli("gallery", gallery, "--remove-clip", "Rob", clip)[0] == 0
    np.testing.assert_array_equal(vectors_of(gallery), before[[0, 1, 3, 4]])


def test_a_claimed_name_is_checked(cli, gallery, people):
    clip = people / "Ann/clip0.wav"
    opened = wavesmith.load(gallery)
    opened.remove_clip("Ann", "Ann/clip1.wav")
    verdict = json.loads(cli("verify", gallery, "ann", clip, "--threshold=0.9", "--json")[1])
    assert verdict["same"] and verdict["score"] == pytest.approx(1, abs=1e-4)
    # Ann fits the voice better than Bob does, whatever the threshold.
    assert not opened.verify("Bob", clip, threshold=-1).same
    assert "nobody named Cy" in cli("verify", gallery, "Cy", clip)[2]


def test_corrected_turns_are_enrolled_and_anonymous_ones_never(cli, gallery, meeting, tmp_path):
    turns = [(0, 4.5, "Cy"), (4, 8, "SPEAKER_01"), (8, 11.7, "José_M"), (11.7, 12, "Cy")]
    rttm = "".join(f"SPEAKER monday 1 {a} {b - a} <NA> <NA> {name} <NA> <NA>\n" for a, b, name in turns)
    meeting.with_suffix(".rttm").write_text(rttm, encoding="utf-8")
    table = tmp_path / "turns.csv"
    table.write_text(
        "path,start,end,speaker\n" + "".join(f"{meeting},{a},{b},{name}\n" for a, b, name in turns), "utf-8"
    )
    for number, data in enumerate([table, meeting.with_suffix(".rttm"), meeting.parent]):
        result = wavesmith.enrol(EXPORT, data, out=tmp_path / str(number))
        clips = wavesmith.load(tmp_path / str(number)).clips
        sources = {name: list(own.values()) for name, own in clips.items()}
        assert sources == {"Cy": [f"{meeting}#t=0,4"], "José_M": [f"{meeting}#t=8,11.7"]}
        assert "anonymous" in [warning.kind for warning in result["warnings"]]
        assert [problem["kind"] for problem in result["problems"]] == ["short"]
    wavesmith.enrol(EXPORT, meeting.parent, out=gallery)
    assert wavesmith.load(gallery).people == {"Ann": 2, "Bob": 2, "Cy": 1, "José M": 3}
    out = ["--out", tmp_path / "new"]
    assert "has turns of" in cli("enrol", EXPORT, table, "--name=Cy", *out)[2]
    assert "anonymous" in cli("enrol", EXPORT, meeting, "--name=speaker1", *out)[2]
    wavesmith.diarize(EXPORT, meeting, out=tmp_path / "found.csv")
    assert "names nobody" in cli("enrol", EXPORT, tmp_path / "found.csv", *out)[2]
    assert not (tmp_path / "new").exists()


def test_a_turn_keeps_its_longest_part_in_which_nobody_else_speaks():
    random = np.random.default_rng(0)
    for _ in range(50):
        starts = random.integers(40, size=6).tolist()
        turns = [
            Recording("", "a", "", "ABC"[n % 3], "", s, s + int(random.integers(1, 15))) for n, s in enumerate(starts)
        ]
        for turn, kept in zip(turns, without_overlaps(turns), strict=True):
            taken = {t for other in turns if other.speaker != turn.speaker for t in range(other.start, other.end)}
            clear = "".join(" " if t in taken else "x" for t in range(turn.start, turn.end))
            assert kept.end - kept.start == max(map(len, clear.split()), default=0)
            assert set(range(kept.start, kept.end)) <= set(range(turn.start, turn.end)) - taken


def test_a_gallery_moves_to_a_new_model_with_everyone_or_not_at_all(cli, gallery, people, tmp_path):
    opened = wavesmith.load(gallery)
    opened.rename("Bob", "Rob")
    opened.enrol(read_audio(WORK / "voice.wav"), name="Cy")
    shutil.copy(people / "Bob/clip0.wav", people / "Ann/clip1.wav")
    move = ["enrol", OTHER, gallery, "--out", tmp_path / "new"]
    code, _, error = cli(*move)
    assert code == 2 and "would lose 1 of the people: Cy" in error and not (tmp_path / "new").exists()
    wavesmith.enrol(OTHER, WORK / "voice.wav", out=tmp_path / "new", name="Cy")
    code, _, error = cli(*move)
    assert code == 0 and "has changed" in error
    assert wavesmith.load(tmp_path / "new").people == {"Ann": 1, "Cy": 1, "José M": 2, "Rob": 2}
    expected = wavesmith.load(OTHER).embed(people / "Ann/clip0.wav")
    np.testing.assert_allclose(vectors_of(tmp_path / "new")[1], expected, atol=1e-4)
    assert opened.people["Ann"] == 2


def test_segments_that_overlap_enrolled_audio_are_no_test_clips(meeting, tmp_path):
    def table(*turns):
        return [{"path": meeting, "start": start, "end": end, "speaker": name} for start, end, name in turns]

    wavesmith.enrol(EXPORT, table((0, 2, "Ann"), (4, 6, "Bob")), out=tmp_path / "gallery")
    gallery = wavesmith.load(tmp_path / "gallery")
    shifted = [(0.01, 2.01, "Ann"), (5.5, 7, "Bob")]
    with pytest.raises(WavesmithError, match="only audio that was enrolled"):
        gallery.evaluate(table(*shifted))
    figures = gallery.evaluate(table(*shifted, (2.1, 4, "ann")))
    assert figures["enrolled_clips"] == 1 and {"enrolled", "leak"} <= set(figures["warning_kinds"])


def test_warnings_reach_python_with_their_kinds(people, tmp_path):
    wavesmith.enrol(OTHER, people, out=tmp_path / "gallery")
    write_wav(tmp_path / "tone.wav", 0.3 * np.sin(np.arange(32000) / 6))
    results = wavesmith.load(tmp_path / "gallery").identify_all(tmp_path / "tone.wav")
    assert [warning.kind for warning in results.warnings] == ["threshold", "no_speech"]


KILLED = """
import os, sys, wavesmith
from wavesmith.apps.gallery.folder import GalleryFolder
GalleryFolder.write = lambda *arguments: os._exit(9)
wavesmith.enrol(sys.argv[1], sys.argv[2], out=sys.argv[3], name="Cy", workers=1)
"""


def test_a_killed_enrolment_goes_on_and_leaves_no_voice_behind(gallery, new_voices, tmp_path, monkeypatch):
    monkeypatch.setenv("WAVESMITH_CACHE", str(tmp_path / "cache"))
    data = new_voices / "synthetic105"
    assert subprocess.run([sys.executable, "-c", KILLED, EXPORT, data, gallery]).returncode == 9
    assert list(gallery.glob(".enrolling*")) and not (tmp_path / "cache").exists()
    copy = shutil.copytree(gallery, tmp_path / "copy")
    wavesmith.load(copy).remove("Ann")
    assert not list(copy.glob(".enrolling*"))
    monkeypatch.setattr("wavesmith.inference.audio_work.AudioWork.outcomes", None)
    assert wavesmith.enrol(EXPORT, data, out=gallery, name="Cy")["added"] == 4
    assert not list(gallery.glob(".enrolling*"))
    assert wavesmith.enrol(EXPORT, data, out=gallery, name="Cy")["added"] == 0
