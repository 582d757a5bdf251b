import csv
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wavesmith
from conversations import conversation, speak, write_sound, write_whistlers
from support import ROOT
from wavesmith.apps.gallery.checks import enrolment_warnings
from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.people import Gallery
from wavesmith.apps.gallery.survey import Survey
from wavesmith.apps.gallery.voices import Voices
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.errors import WavesmithError

OLD_MODEL = ROOT / "tests/stored/format-1/presets/speaker-fast"
NAMES = [f"synthetic{number}" for number in range(100, 105)]


@pytest.fixture(scope="module")
def whistlers(tmp_path_factory):
    return write_whistlers(tmp_path_factory.mktemp("whistlers"), range(100, 110), clips=4)


@pytest.fixture(scope="module")
def people(whistlers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    for name in NAMES:
        shutil.copytree(whistlers / name, folder / name)
        (folder / name / "clip3.wav").unlink()
    return folder


@pytest.fixture(scope="module")
def enrolled(diarizer_run, people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("enrolled")
    wavesmith.enrol(diarizer_run, people, out=folder)
    return folder


@pytest.fixture
def gallery(enrolled, tmp_path):
    return shutil.copytree(enrolled, tmp_path / "gallery")


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def draw(random, people, clips):
    """(people, clips, 64), around a direction that everyone shares."""
    return unit(0.5 + random.standard_normal((people, 1, 64)) + 0.5 * random.standard_normal((people, clips, 64)))


def voices_of(vectors):
    people, clips, size = vectors.shape
    names = [f"p{person:04d}" for person in range(people) for _ in range(clips)]
    ids = [f"{name}/{row % clips}" for row, name in enumerate(names)]
    return Voices.of(names, ids, np.arange(len(ids), dtype=np.uint64), vectors.reshape(-1, size))


def gallery_of(vectors, path):
    folder = GalleryFolder(path)
    voices = voices_of(vectors)
    folder.write(voices, Survey.of(voices), wavesmith.load(OLD_MODEL))
    return wavesmith.load(path)


@pytest.mark.parametrize("count", [15, 100, 1000])
def test_the_false_accept_rate_holds_for_the_whole_gallery(count, tmp_path):
    random = np.random.default_rng(count)
    vectors = draw(random, count, 4)
    opened = gallery_of(vectors[:, :3], tmp_path)
    strangers = draw(random, 4000, 1)[:, 0]
    accepted = {
        rate: np.mean([match.name is not None for match in opened.match(strangers, false_accept=rate)])
        for rate in (0.01, 0.3)
    }
    assert accepted[0.01] <= 0.015 and 0.03 < accepted[0.3] < 0.4
    assert np.mean([m.name == f"p{person:04d}" for person, m in enumerate(opened.match(vectors[:, 3]))]) > 0.9


def test_a_claimed_name_has_the_false_accept_rate_of_one_person(tmp_path):
    random = np.random.default_rng(0)
    namer = gallery_of(draw(random, 100, 3), tmp_path)._namer(0.05, is_claimed=True)
    strangers = draw(random, 1000, 1)[:, 0]
    passed = strangers @ namer.voices.centres.T >= namer.thresholds(strangers, [5] * 1000)[:, None]
    assert 0.02 < passed.mean() < 0.055


@pytest.mark.parametrize("shared", [0.0, 0.6])
def test_the_false_accept_rate_holds_for_recordings_with_less_noise_than_the_enrolled(shared, tmp_path):
    """Voices vary in 30 directions, around one that they may share. The noise of a short clip lies in all 200."""

    def clips(voices, count, noise):
        heard = np.pad(voices, ((0, 0), (0, 170)))[:, None]
        return unit(heard + noise * random.standard_normal((len(voices), count, 200)))

    rates = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        voices = shared + random.standard_normal((525, 30))
        opened = gallery_of(clips(voices[:25], 3, 0.45), tmp_path / str(seed))
        long = clips(voices, 1, 0.1)[:, 0]
        matches = opened.match(long)
        is_named = np.array([match.name is not None for match in matches])
        is_over = np.array([match.score for match in matches]) >= opened.operating_point()
        rates.append([is_named[:25].mean(), is_named[25:].mean(), is_over[25:].mean()])
    named, accepted, at_a_fixed_threshold = np.mean(rates, 0)
    assert named > 0.95 and accepted < 0.02 < at_a_fixed_threshold


@pytest.mark.parametrize("count", [3, 6, 30])
def test_a_wrong_clip_and_a_second_name_are_found_and_spoil_nobody_else(count, tmp_path):
    vectors = draw(np.random.default_rng(0), count, 7)
    clean = voices_of(vectors[:, :3])
    assert enrolment_warnings(clean, Survey.of(clean), clean.names, None) == []
    faulty = np.concatenate([vectors[:, :3], vectors[:1, 3:6]])
    faulty[1, 2] = draw(np.random.default_rng(1), 1, 1)[0, 0]
    voices = voices_of(faulty)
    odd, twins = enrolment_warnings(voices, Survey.of(voices), voices.names, None)
    assert odd.startswith("p0001/2 does not sound like") and twins.startswith(f"p0000 and p{count:04d} sound like one")
    assert gallery_of(faulty, tmp_path).match(vectors[2, 6])[0].name == "p0002"


def test_identify_scores_are_cosines_with_the_mean_of_embeds_vectors(
    cli, enrolled, diarizer_run, people, whistlers, tmp_path
):
    model = wavesmith.load(diarizer_run)
    centres = unit(np.array([np.mean(list(model.embed_all(people / name).values()), 0) for name in NAMES]))
    scores = {path: centres @ vector for path, vector in model.embed_all(whistlers).items()}
    assert cli("identify", enrolled, whistlers, "--out", tmp_path / "names.csv", "--threshold=0.7")[0] == 0
    rows = rows_of(tmp_path / "names.csv")
    assert [row["path"] for row in rows] == list(scores) and list(rows[0])[:3] == ["path", "name", "score"]
    for row, expected in zip(rows, scores.values(), strict=True):
        assert float(row["score"]) == pytest.approx(expected.max(), abs=1e-3)
        assert row["name"] == (NAMES[expected.argmax()] if expected.max() >= 0.7 else "")
    assert {row["name"] for row in rows} == {"", *NAMES}


def test_evaluate_counts_each_kind_of_mistake(cli, enrolled, whistlers, tmp_path):
    """Of the enrolled, one sounds like another and one like nobody. One stranger of six has a double."""
    test = shutil.copytree(whistlers, tmp_path / "test")
    for name, sounds_like in ((NAMES[0], 101), (NAMES[1], 111)):
        write_sound(test / name / "clip3.wav", speak(sounds_like, 2, np.random.default_rng(0)))
    write_whistlers(test, [118], clips=4)
    figures = json.loads(cli("evaluate", enrolled, test, "--threshold=0.7", "--json")[1])
    rates = [figures[key] for key in ("named", "misnamed", "missed", "false_accept_rate")]
    assert rates == pytest.approx([3 / 5, 1 / 5, 1 / 5, 1 / 6])
    assert (figures["enrolled_clips"], figures["stranger_clips"], figures["strangers"]) == (5, 24, 6)
    assert any("15 clips are themselves enrolled" in warning for warning in figures["warnings"])
    assert "Strangers accepted" in cli("evaluate", enrolled, whistlers)[1]
    assert "does not apply to a gallery" in cli("evaluate", enrolled, whistlers, "--norm=s")[2]


def test_people_come_and_go_and_leave_nothing(cli, gallery, diarizer_run, people, whistlers):
    opened = wavesmith.load(gallery)
    clip = whistlers / "synthetic108/clip0.wav"
    assert opened.enrol(people)["added"] == 0
    assert cli("enroll", diarizer_run, clip, "--name", "Zoë", "--out", gallery)[0] == 0
    assert opened.people == dict.fromkeys(NAMES, 3) | {"Zoë": 1} and opened.identify(clip).name == "Zoë"
    vector = GalleryFolder(gallery).read()[0].vectors[-1].tobytes()
    assert "nobody named Bob" in cli("gallery", gallery, "--remove", "Zoë", "Bob")[2] and "Zoë" in opened.people
    assert json.loads(cli("gallery", gallery, "--remove", "Zoë", "--json")[1]) == {"people": dict.fromkeys(NAMES, 3)}
    stored = b"".join(path.read_bytes() for path in gallery.rglob("*") if path.is_file())
    assert vector not in stored and b"synthetic108" not in stored and opened.identify(clip).name != "Zoë"
    opened.remove(*NAMES)
    with pytest.raises(WavesmithError, match="nobody in it"):
        opened.identify(clip)
    assert opened.enrol(people)["people"] == 5


def test_writers_at_once_lose_nobody(gallery):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: wavesmith.load(gallery).remove(name), NAMES[:4]))
    assert list(wavesmith.load(gallery).people) == NAMES[4:]


KILLED = """
import os, sys, wavesmith
gallery = wavesmith.load(sys.argv[1])
os.fsync = lambda file: os.fstat(file).st_size and os._exit(9)
gallery.remove("synthetic100")
"""


def test_a_killed_writer_changes_nothing_and_blocks_nobody(gallery):
    assert subprocess.run([sys.executable, "-c", KILLED, gallery]).returncode == 9
    opened = wavesmith.load(gallery)
    assert list(opened.people) == NAMES and list(gallery.glob("*.partial"))
    opened.remove(NAMES[1])
    assert not list(gallery.glob("*.partial"))


def test_a_model_with_no_calibration_warns_or_gives_the_remedy(cli, people, tmp_path):
    command = ["identify", tmp_path / "gallery", people, "--out", tmp_path / "names.csv"]
    wavesmith.enrol(OLD_MODEL, people / NAMES[0], out=tmp_path / "gallery", name="Ada")
    code, _, error = cli(*command)
    assert code == 2 and "wavesmith calibrate" in error and cli(*command, "--threshold=0.5")[0] == 0
    wavesmith.enrol(OLD_MODEL, people / NAMES[1], out=tmp_path / "gallery", name="Bob")
    code, _, error = cli(*command)
    assert code == 0 and error.count("cannot hold a false-accept rate") == 1


def test_segments_are_where_each_enrolled_person_speaks(diarizer_run, tmp_path):
    tracks, turns = conversation([100, 104, 113, 100, 113])
    gallery = Gallery(GalleryFolder(tmp_path), wavesmith.load)
    gallery.use_model(wavesmith.load(diarizer_run))
    for person in (100, 113):
        gallery.enrol(speak(person, 3, np.random.default_rng(1)), name=f"voice{person}")
    found = gallery.segments(tracks.sum(1), threshold=0.7)
    expected = [turn for turn in turns if turn.name != "voice104"]
    assert [turn.name for turn in found] == [turn.name for turn in expected] and all(turn.score > 0.9 for turn in found)
    np.testing.assert_allclose([[t.start, t.end] for t in found], [[t.start, t.end] for t in expected], atol=0.3)


def test_a_gallery_tells_apart_people_whom_the_clustering_joins(diarizer_run, tmp_path, monkeypatch):
    monkeypatch.setattr("wavesmith.apps.diarization.diarizer.cluster", lambda windows, *_: 0 * windows.tracks)
    wavesmith.enrol(diarizer_run, write_whistlers(tmp_path / "people", [100, 113]), out=tmp_path / "gallery")
    found = wavesmith.load(tmp_path / "gallery").segments(conversation([100, 104, 113])[0].sum(1), threshold=0.7)
    assert [(turn.name, round(turn.start)) for turn in found] == [("synthetic100", 1), ("synthetic113", 11)]


def test_segments_are_written_in_the_files_own_time(cli, tmp_path):
    enrolled = ROOT / "tests/stored/format-2/work/gallery"
    speech = read_audio(enrolled.parent / "voice.wav")
    write_wav(tmp_path / "long.wav", np.pad(speech, 16000 * 40))
    write_wav(tmp_path / "tone.wav", 0.3 * np.sin(np.arange(32000) / 6))
    inputs = [tmp_path / "long.wav", tmp_path / "tone.wav"]
    assert cli("identify", enrolled, *inputs, "--segments", "--threshold=-1", "--out", tmp_path / "s.csv")[0] == 0
    rows = rows_of(tmp_path / "s.csv")
    assert list(rows[0])[:5] == ["path", "name", "score", "start", "end"]
    assert all(row["name"] and 39.7 < float(row["start"]) < float(row["end"]) < 43 for row in rows)


def test_sound_with_no_speech_is_neither_enrolled_nor_named(cli, gallery, diarizer_run, tmp_path):
    write_wav(tmp_path / "tone.wav", 0.3 * np.sin(np.arange(32000) / 6))
    assert "holds no speech" in cli("enrol", diarizer_run, tmp_path / "tone.wav", "--name=A", "--out", gallery)[2]
    assert wavesmith.load(gallery).identify(tmp_path / "tone.wav", threshold=-1).name is None


def test_names_stay_text_in_a_spreadsheet(cli, gallery, whistlers, tmp_path):
    clip = whistlers / "synthetic108/clip0.wav"
    wavesmith.load(gallery).enrol(clip, name="=1+1")
    cli("identify", gallery, clip, "--out", tmp_path / "names.csv")
    assert rows_of(tmp_path / "names.csv")[0]["name"] == "'=1+1"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("gallery.json", '{"format": 99}', "newer Wavesmith"),
        ("gallery.json", '{"format": 1}', "is damaged"),
        ("voices.safetensors", "nonsense", "missing or damaged"),
    ],
)
def test_a_damaged_gallery_is_named(cli, gallery, file, content, message):
    (gallery / file).write_text(content)
    code, _, error = cli("gallery", gallery)
    assert code == 2 and file in error and message in error


def test_mistakes_are_explained(cli, enrolled, diarizer_run, people, tmp_path):
    command = ["identify", enrolled, people, "--out", tmp_path / "names.csv"]
    assert "1% is 0.01" in cli(*command, "--false-accept=0.9")[2]
    assert "from -1 to 1" in cli(*command, "--threshold=nan")[2]
    assert "Give one" in cli(*command, "--threshold=0.5", "--false-accept=0.1")[2]
    assert "is not a gallery" in cli("identify", diarizer_run, *command[2:])[2]
    assert "--name" in cli("enrol", diarizer_run, people / NAMES[0], "--out", tmp_path / "new")[2]
    assert not (tmp_path / "new").exists()
    with pytest.raises(WavesmithError, match="finite numbers"):
        wavesmith.load(enrolled).match(np.ones((2, 3)))


def test_segments_hold_across_long_silences(cli, enrolled, people, tmp_path):
    parts = []
    truth = []
    for name, pause in zip(NAMES[:3], (3, 85, 2), strict=True):
        speech = np.concatenate([read_audio(path) for path in sorted((people / name).rglob("*.wav"))])
        start = sum(map(len, parts)) / 16000 + pause
        parts += [np.zeros(16000 * pause), speech]
        truth.append((name, start, start + len(speech) / 16000))
    write_wav(tmp_path / "long.wav", np.concatenate([*parts, np.zeros(16000 * 30)]))
    write_wav(tmp_path / "tone.wav", 0.3 * np.sin(np.arange(32000) / 6))
    inputs = [tmp_path / "long.wav", tmp_path / "tone.wav"]
    assert cli("identify", enrolled, *inputs, "--segments", "--threshold=0.7", "--out", tmp_path / "s.csv")[0] == 0
    rows = rows_of(tmp_path / "s.csv")
    assert {row["name"] for row in rows} == set(NAMES[:3])
    for name, start, end in truth:
        spans = np.array([(float(row["start"]), float(row["end"])) for row in rows if row["name"] == name])
        assert start - 0.3 < spans.min() and spans.max() < end + 0.3 and np.diff(spans).sum() > 0.9 * (end - start)
