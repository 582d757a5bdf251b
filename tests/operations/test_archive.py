"""Operations over an archive: resuming, growing, and what they may replace."""

import csv
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import wave
from contextlib import closing

import numpy as np
import pytest

import wavesmith
from support import COMMAND, ROOT
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.inference import inputs, runner
from wavesmith.inference.store import Store
from wavesmith.tasks.detector.demo import write_calls

STORED = ROOT / "tests/stored"
DETECTOR = STORED / "format-2/presets/detector-fast"
CLASSIFIER = STORED / "format-1/presets/classifier-fast"
SPEAKER = STORED / "format-1/presets/speaker-fast"
CASES = {
    "embed": (SPEAKER, "out.npz", {}),
    "classify": (CLASSIFIER, "out.csv", {"probabilities": True}),
    "detect": (DETECTOR, "out.csv", {"threshold": 0.01}),
    "diarize": (SPEAKER, "out.rttm", {}),
    "identify": (STORED / "format-2/work/gallery", "out.csv", {}),
    "features": (STORED / "format-1/presets/pretrain-fast", "out.npz", {}),
}


@pytest.fixture
def archive(voices, tmp_path):
    for number in range(3):
        shutil.copytree(voices / f"synthetic00{number}", tmp_path / f"archive/site{number}")
    return tmp_path / "archive"


@pytest.fixture
def sites(tmp_path):
    """Two, whose recordings have the same names."""
    for name, seeds in (("a", range(2)), ("b", range(2, 4))):
        write_calls(tmp_path / "made", seeds, seconds=3, rate=8000)
        (tmp_path / name).mkdir()
        for night, seed in enumerate(seeds):
            shutil.copy(tmp_path / f"made/synthetic00{seed}.wav", tmp_path / name / f"night{night}.wav")
    return tmp_path / "a", tmp_path / "b"


def rows_of(path):
    with path.open(newline="", errors="surrogateescape") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", CASES)
def test_an_interrupted_operation_goes_on_to_the_same_bytes(name, archive, tmp_path, monkeypatch, capsys):
    model, file, options = CASES[name]
    operation = getattr(wavesmith, name)
    monkeypatch.setattr(inputs, "_MOST_ITEMS_A_JOB", 4)
    operation(model, archive, out=tmp_path / "whole" / file, workers=2, **options)
    save = Store.save

    def save_and_stop(store, outcomes):
        save(store, outcomes)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "save", save_and_stop)
        operation(model, archive, out=tmp_path / file, workers=1, **options)
    assert "same command again" in capsys.readouterr().err and not (tmp_path / file).exists()
    operation(model, archive, out=tmp_path / file, workers=1, **options)
    assert "4 of 12 recordings are done already" in capsys.readouterr().err
    assert (tmp_path / file).read_bytes() == (tmp_path / "whole" / file).read_bytes()


@pytest.mark.slow
def test_child_processes_give_the_same_bytes(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_MOST_ITEMS_A_JOB", 4)
    wavesmith.embed(SPEAKER, archive, out=tmp_path / "here.npz", workers=1)
    monkeypatch.setattr(runner._Pace, "seconds_for", lambda *_: 1000)
    monkeypatch.setattr(runner.ThisProcess, "has_room", lambda *_: False)
    wavesmith.embed(SPEAKER, archive, out=tmp_path / "there.npz", workers=2)
    assert (tmp_path / "here.npz").read_bytes() == (tmp_path / "there.npz").read_bytes()
    found = np.load(tmp_path / "there.npz")
    model = wavesmith.load(SPEAKER)
    np.testing.assert_allclose(found["embeddings"], [model.embed(archive / name) for name in found["ids"]], atol=1e-4)


def test_a_later_command_handles_only_what_changed(archive, tmp_path):
    out = tmp_path / "labels.csv"
    clips = sorted(archive.rglob("*.wav"))
    assert wavesmith.classify(CLASSIFIER, archive, out=out)["new"] == 12
    written = out.stat().st_mtime_ns
    assert wavesmith.classify(CLASSIFIER, archive, out=out)["new"] == 0 and out.stat().st_mtime_ns == written
    shutil.copy(clips[0], archive / "new.wav")
    shutil.copy(clips[1], clips[2])
    clips[3].unlink()
    summary = wavesmith.classify(CLASSIFIER, archive, out=out)
    assert (summary["new"], summary["recordings"], summary["rows"]) == (2, 12, 12)
    wavesmith.classify(CLASSIFIER, archive, out=tmp_path / "fresh.csv")
    for grown, fresh in zip(rows_of(out), rows_of(tmp_path / "fresh.csv"), strict=True):
        assert grown | {"confidence": pytest.approx(float(grown["confidence"]), abs=1e-4)} == fresh | {
            "confidence": float(fresh["confidence"])
        }

    assert wavesmith.classify(CLASSIFIER, archive, out=out, probabilities=True)["new"] == 0
    assert "probability_0" in rows_of(out)[0]
    out.unlink()
    assert wavesmith.classify(CLASSIFIER, archive, out=out)["new"] == 0 and len(rows_of(out)) == 12
    assert wavesmith.classify(CLASSIFIER, archive, out=out, unsure_below=1)["new"] == 12
    assert wavesmith.classify(STORED / "format-1/classifier", archive, out=out, unsure_below=1)["new"] == 12


@pytest.mark.slow
def test_an_unchanged_command_loads_no_network(archive, tmp_path):
    (archive / "broken.wav").write_text("no audio")
    wavesmith.classify(CLASSIFIER, archive, out=tmp_path / "labels.csv")
    script = "import sys, wavesmith; r = wavesmith.classify(*sys.argv[1:3], out=sys.argv[3])"
    script += "; print(r['problems'][0]['id'], 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, CLASSIFIER, archive, tmp_path / "labels.csv"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "broken.wav False\n"


def test_a_name_that_is_no_unicode_survives(sites, tmp_path):
    name = os.fsdecode(b"caf\xe9.wav")
    (sites[0] / "night0.wav").rename(sites[0] / name)
    wavesmith.detect(DETECTOR, sites[0], out=tmp_path / "events.csv", threshold=0.01)
    assert {row["path"] for row in rows_of(tmp_path / "events.csv")} == {name, "night1.wav"}


def test_an_edited_table_is_kept_unless_overwrite_is_given(archive, tmp_path, cli):
    command = ["classify", CLASSIFIER, archive, "--out", tmp_path / "labels.csv"]
    cli(*command)
    ours = (tmp_path / "labels.csv").read_bytes()
    (tmp_path / "labels.csv").write_bytes(ours.replace(b"site0", b"home0"))
    code, _, error = cli(*command)
    assert code == 2 and "--overwrite" in error and b"home0" in (tmp_path / "labels.csv").read_bytes()
    with pytest.raises(wavesmith.WavesmithError, match="with `overwrite`"):
        wavesmith.classify(CLASSIFIER, archive, out=tmp_path / "labels.csv")
    assert cli(*command, "--overwrite")[0] == 0 and (tmp_path / "labels.csv").read_bytes() == ours


def test_overwrite_never_replaces_a_recording_that_a_manifest_names(archive, tmp_path, cli):
    clip = next(archive.rglob("*.wav"))
    (tmp_path / "list.csv").write_text(f"path\n{clip}\n")
    before = clip.read_bytes()
    code, _, error = cli("embed", SPEAKER, tmp_path / "list.csv", "--out", clip, "--overwrite")
    assert code == 2 and "also an input" in error and clip.read_bytes() == before


def test_two_sites_never_share_label_files(sites, tmp_path, cli):
    command = ["detect", DETECTOR, "--threshold=0.01", "--out", tmp_path / "found"]
    assert cli(*command, sites[0])[0] == 0
    before = {path: path.read_bytes() for path in (tmp_path / "found").glob("[!.]*")}
    code, _, error = cli(*command, sites[1])
    assert code == 2 and "another recording" in error
    assert "parent folder" in cli(*command, *sites)[2]
    assert {path: path.read_bytes() for path in (tmp_path / "found").glob("[!.]*")} == before and len(before) == 4


def test_a_label_file_that_is_corrected_before_or_during_a_command_is_kept(sites, tmp_path, monkeypatch):
    found = tmp_path / "found"
    wavesmith.detect(DETECTOR, sites[0], out=found, threshold=0.01)
    raven = (found / "night0.Table.1.selections.txt").read_text()
    (found / "night0.txt").write_text("")
    shutil.copy(sites[1] / "night0.wav", sites[0] / "night2.wav")
    save = Store.save

    def save_and_correct(store, outcomes):
        save(store, outcomes)
        (found / "night1.txt").write_text("1\t2\tmine\n")

    monkeypatch.setattr(Store, "save", save_and_correct)
    for _ in range(2):
        (notice,) = wavesmith.detect(DETECTOR, sites[0], out=found, threshold=0.02)["warnings"]
        assert notice.kind == "kept" and "night0.txt" in notice and "night1.txt" in notice
    assert [(found / f"night{night}.txt").read_text() for night in range(2)] == ["", "1\t2\tmine\n"]
    assert (found / "night0.Table.1.selections.txt").read_text() == raven and (found / "night2.txt").read_text()


def test_a_folder_of_label_files_follows_an_archive_that_grows_moves_and_changes(sites, tmp_path):
    archive = tmp_path / "archive"
    archive.mkdir()
    sites[0].rename(archive / "a")
    found = tmp_path / "found"
    wavesmith.detect(DETECTOR, archive, out=found, threshold=0.01)
    sites[1].rename(archive / "b")
    assert wavesmith.detect(DETECTOR, archive, out=found, threshold=0.01)["new"] == 2
    (found / "a/night0.txt").write_text("1\t2\tmine\n")
    moved = archive.rename(tmp_path / "moved")
    assert wavesmith.detect(DETECTOR, moved, out=found, threshold=0.01)["new"] == 4
    write_wav(moved / "b/night1.wav", np.zeros(16_000))
    wavesmith.detect(DETECTOR, moved, out=found, threshold=0.01)
    assert (found / "a/night0.txt").read_text() == "1\t2\tmine\n"
    assert sorted(path.name for path in found.glob("b/[!.]*")) == ["night0.Table.1.selections.txt", "night0.txt"]


def test_a_correction_that_equals_an_earlier_output_is_still_a_correction(sites, tmp_path):
    labels = tmp_path / "found/night0.txt"
    wavesmith.detect(DETECTOR, sites[0], out=labels.parent, threshold=0.999)
    assert not labels.read_text()
    wavesmith.detect(DETECTOR, sites[0], out=labels.parent, threshold=0.01)
    assert labels.read_text()
    labels.write_text("")
    assert wavesmith.detect(DETECTOR, sites[0], out=labels.parent, threshold=0.01)["warnings"][0].kind == "kept"
    assert not labels.read_text()


def test_an_unmounted_folder_keeps_its_results_and_a_removed_recording_does_not(archive, tmp_path):
    def embed():
        return wavesmith.embed(SPEAKER, archive, out=tmp_path / "out.npz", channel=np.int64(0))

    (archive / "dangling.wav").symlink_to(tmp_path / "nowhere")
    embed()
    clip = next((archive / "site1").rglob("*.wav"))
    clip.parent.rename(tmp_path / "away")
    assert [notice.kind for notice in embed()["warnings"]] == ["away"]
    (tmp_path / "away").rename(clip.parent)
    assert embed()["new"] == 0
    clip.unlink()
    assert embed()["warnings"] == []
    with closing(sqlite3.connect(tmp_path / ".out.npz.wavesmith")) as store:
        assert store.execute("SELECT count(*) FROM parts").fetchone() == (11,)


def test_a_segments_times_are_those_of_its_file(sites, tmp_path):
    (sites[0] / "list.csv").write_text("path,start,end\nnight0.wav,2,3\nnight0.wav,0.5,1.5\n")
    wavesmith.detect(DETECTOR, sites[0] / "list.csv", out=tmp_path / "events.csv", threshold=1e-6)
    spans = [(float(row["start"]), float(row["end"])) for row in rows_of(tmp_path / "events.csv")]
    assert list(dict.fromkeys(spans)) == [pytest.approx((2, 3), abs=0.02), pytest.approx((0.5, 1.5), abs=0.02)]

    wavesmith.detect(DETECTOR, sites[0] / "list.csv", out=tmp_path / "found", threshold=1e-6)
    lines = (tmp_path / "found/night0.txt").read_text().splitlines()
    assert sorted({float(line.split()[0]) for line in lines}) == [0.5, 2]
    assert (tmp_path / "found/night0.uem").read_text() == "night0 1 2.000000 3.000000\nnight0 1 0.500000 1.500000\n"
    wavesmith.detect(DETECTOR, sites[0], out=tmp_path / "found", threshold=1e-6)
    assert not (tmp_path / "found/night0.uem").exists()

    windows = wavesmith.load(CLASSIFIER).classify_windows(sites[0] / "list.csv", seconds=0.5)
    assert [window.start for own in windows.values() for window in own] == [2, 2.5, 0.5, 1]


def test_a_file_that_is_given_by_itself_has_its_own_name_in_rttm(archive, tmp_path):
    clip = next(archive.rglob("*.wav"))
    wavesmith.diarize(SPEAKER, clip, out=tmp_path / "turns.rttm")
    assert {line.split()[1] for line in (tmp_path / "turns.rttm").read_text().splitlines()} == {clip.stem}


def test_one_channel_is_read_where_it_is_asked_for(voices, tmp_path, cli):
    first, second = (read_audio(next((voices / f"synthetic00{n}").rglob("*.wav")))[:12_000] for n in range(2))
    write_stereo(tmp_path / "call.wav", first, second)
    model = wavesmith.load(SPEAKER)
    assert cli("embed", SPEAKER, tmp_path / "call.wav", "--channel=1", "--out", tmp_path / "out.npz")[0] == 0
    for found in (np.load(tmp_path / "out.npz")["embeddings"][0], model.embed(np.stack([first, second], 1), channel=1)):
        np.testing.assert_allclose(found, model.embed(second), atol=2e-3)
    with pytest.raises(wavesmith.AudioError, match="no channel 2"):
        model.embed(tmp_path / "call.wav", channel=2)


def write_stereo(path, left, right):
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, 16_000, 0, "NONE", ""))
        file.writeframes((np.stack([left, right], 1).astype(float) * 32768).round().astype("<i2").tobytes())


def test_warnings_reach_python_with_their_kinds_also_from_the_store(tmp_path):
    write_wav(tmp_path / "hiss.wav", 0.05 * np.random.default_rng(0).standard_normal(32_000))
    for _ in range(2):
        results = wavesmith.diarize(SPEAKER, tmp_path / "hiss.wav", out=tmp_path / "turns.csv")
        (found,) = results.values()
        assert [notice.kind for notice in (*results.warnings, *found.warnings)] == ["no_speech", "no_speech"]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_stops_a_real_command_which_then_goes_on(stop, archive, tmp_path):
    clip = next(archive.rglob("*.wav"))
    for number in range(500):
        os.link(clip, archive / f"{number}.wav")
    model = STORED / "format-2/work/exported-speaker"
    command = [*COMMAND, "embed", model, archive, "--out", tmp_path / "out.npz", "--workers=1", "--json"]
    log = tmp_path / ".out.npz.wavesmith-wal"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size > 90_000):
            time.sleep(0.005)
        process.send_signal(stop)
        errors = process.stderr.read()
    assert process.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9}[stop] and "Traceback" not in errors
    summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert summary["new"] < summary["recordings"] == len(np.load(tmp_path / "out.npz")["ids"]) == 512
