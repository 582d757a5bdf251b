"""The detector from end to end, on synthetic calls."""

import csv
import json
import shutil
import tracemalloc

import numpy as np
import pytest

import wavesmith
from support import ROOT, SMALL_DETECTOR, last_weights, small_whisper
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.tasks.detector.demo import write_calls


@pytest.fixture(scope="module")
def new_calls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new_calls")
    write_calls(folder, range(100, 105))
    return folder


def test_it_finds_overlapping_events_in_new_recordings_and_shows_them(cli, detector_run, new_calls):
    code, output, _ = cli("evaluate", detector_run, new_calls, "--json", "--collar", 0.03, "--onsets-only")
    result = json.loads(output)
    assert code == 0 and result["event_f1"] > 0.85 and result["segment_f1"] > 0.9
    assert result["warning_kinds"] == ["no_groups"]
    assert result["tolerance"] == {"collar": 0.03, "onsets_only": True, "segment_seconds": 1.0}
    assert result["events"] == sum(len(path.read_text().splitlines()) for path in new_calls.glob("*.txt"))
    assert sum(wavesmith.inspect(new_calls)["events"].values()) == result["events"]
    assert "False alarms" in cli("evaluate", detector_run, new_calls, "--collar", 0.002)[1]
    page = (detector_run / "report.html").read_text()
    assert all(part in page for part in ("Missed: ", "False alarm: ", "data:image/png", "<audio", new_calls.name))
    assert str(new_calls) not in page
    cli("report", detector_run, "--no-audio")
    assert "data:image" not in (detector_run / "report.html").read_text()


def test_the_runs_regions_also_bound_its_evaluation(cli, new_calls, calls, tmp_path):
    regions = tmp_path / "regions.uem"
    regions.write_text("".join(f"{path.stem} 1 0 4\n" for path in new_calls.glob("*.wav")))
    settings = SMALL_DETECTOR | {"data.regions": str(regions)}
    wavesmith.train("detector", new_calls, out=tmp_path / "run", steps=1, settings=settings)
    marks = [line.split("\t") for path in new_calls.glob("*.txt") for line in path.read_text().splitlines()]
    inside = sum(float(start) + float(end) < 8 for start, end, _ in marks)
    command = ["evaluate", tmp_path / "run", "--json"]
    _, output, error = cli(*command, new_calls)
    assert json.loads(output)["events"] == inside < len(marks) and "data.regions" in error
    assert cli(*command, calls)[0] == 0  # it names none of these
    regions.unlink()
    _, output, error = cli(*command, new_calls)
    assert json.loads(output)["events"] == len(marks) and "from end to end" in " ".join(error.split())


def test_the_table_and_the_label_files_hold_the_same_events(cli, detector_run, new_calls, tmp_path):
    for out in ("events.csv", "labels", "labels"):
        assert cli("detect", detector_run, new_calls, "--out", tmp_path / out)[0] == 0
    with (tmp_path / "events.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["path"] == "synthetic100.wav"]
    events = wavesmith.load(detector_run).detect(new_calls / "synthetic100.wav")
    assert [(float(r["start"]), r["label"]) for r in rows] == [(round(e.start, 6), e.label) for e in events]
    (tmp_path / "copies").mkdir()
    for path in (*new_calls.glob("*.wav"), *(tmp_path / "labels").glob("*.txt")):
        shutil.copy(path, tmp_path / "copies")
    result = wavesmith.load(detector_run).evaluate(tmp_path / "copies", collar=1e-4)
    assert result["event_f1"] == 1 and "leak" in result["warning_kinds"]


def test_label_files_that_a_person_wrote_or_edited_are_kept(cli, detector_run, new_calls, tmp_path):
    assert "inside the data folder" in cli("detect", detector_run, new_calls, "--out", new_calls)[2]
    command = ["detect", detector_run, new_calls / "synthetic100.wav", "--out", tmp_path]
    assert cli(*command)[0] == 0
    (tmp_path / "synthetic100.txt").write_text("1\t2\tcorrected\n")
    assert "are kept" in cli(*command)[2] and "corrected" in (tmp_path / "synthetic100.txt").read_text()


def test_silence_has_no_events_and_a_threshold_is_obeyed(detector_run, new_calls):
    model = wavesmith.load(detector_run)
    assert model.detect(np.zeros(32000)) == []
    assert all(event.confidence >= 0.9 for event in model.detect(new_calls / "synthetic100.wav", threshold=0.9))
    with pytest.raises(wavesmith.AudioError, match="shorter"):
        model.detect(np.ones(100))


def test_a_long_recording_takes_no_more_memory_and_keeps_its_times(detector_run, new_calls, tmp_path):
    model = wavesmith.load(detector_run)
    samples = read_audio(new_calls / "synthetic100.wav").astype(np.float32)
    peaks = []
    for copies in (180, 360):
        write_wav(tmp_path / "long.wav", np.tile(samples, copies))
        tracemalloc.start()
        events = model.detect(tmp_path / "long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.25 * peaks[0]
    second, last = ([e.start - 8 * copy for e in events if 0 <= e.start - 8 * copy < 8] for copy in (1, 359))
    assert last[:5] == pytest.approx(second[:5], abs=0.02)


def test_an_export_finds_the_same_events(detector_run, new_calls, tmp_path):
    assert wavesmith.export_model(detector_run, out=tmp_path, data=new_calls)["stages"]["float"]["metric"] > 0.7
    source, exported = (wavesmith.load(m).detect(new_calls / "synthetic101.wav") for m in (detector_run, tmp_path))
    assert [tuple(event)[:3] for event in source] == [tuple(event)[:3] for event in exported]


def test_a_run_resumes_to_the_same_weights_unless_its_labels_changed(calls, tmp_path):
    data = shutil.copytree(calls, tmp_path / "data")
    options = {"settings": SMALL_DETECTOR | {"schedule.kind": "constant"}}
    wavesmith.train("detector", data, out=tmp_path / "whole", steps=6, **options)
    for steps in (3, 6):
        wavesmith.train("detector", data, out=tmp_path / "parts", steps=steps, **options)
    np.testing.assert_equal(last_weights(tmp_path / "whole"), last_weights(tmp_path / "parts"))
    (data / "synthetic000.txt").write_text("1\t1.2\ttrill\n")
    with pytest.raises(wavesmith.WavesmithError, match="started with other"):
        wavesmith.train("detector", data, out=tmp_path / "parts", steps=9, **options)


@pytest.mark.parametrize("init", ["whisper", "speaker-fast", "classifier-fast", "pretrain-fast"])
def test_any_audio_model_can_start_it(calls, tmp_path, init):
    model = small_whisper(tmp_path / "init") if init == "whisper" else ROOT / "tests/stored/format-1/presets" / init
    settings = {"batch.size": 4, "batch.crop_seconds": 1.0, "head.context": 16, "validation.count": 1}
    result = wavesmith.train("detector", calls, out=tmp_path / "run", init=model, steps=50, settings=settings)
    records = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    assert [r["loss"] for r in records if r["kind"] == "validation"][-1] < result["start"]["loss"]


def test_a_detector_starts_another_where_it_stands_and_starts_a_classifier(detector_run, calls, words, tmp_path):
    result = wavesmith.train("detector", calls, out=tmp_path / "more", init=detector_run, steps=0)
    assert result["event_f1"] > 0.7
    assert wavesmith.train("classifier", words, out=tmp_path / "words", init=detector_run, steps=1)["recordings"]


def test_ultrasound_sets_the_rate_and_a_study_tunes_it(tmp_path):
    write_calls(tmp_path / "bats", range(4), seconds=4, rate=192_000)
    study = wavesmith.tune(
        "detector", tmp_path / "bats", out=tmp_path / "study", trials=2, steps=2, settings=SMALL_DETECTOR
    )
    assert study["monitor"] == "event_f1"
    assert json.loads((tmp_path / "study/model/model.json").read_text())["preprocessing"]["sample_rate"] >= 128_000


def test_times_in_another_unit_and_useless_settings_are_refused(cli, calls, tmp_path):
    assert (
        "would move events"
        in cli("train", "detector", calls, "--out", tmp_path / "a", "--set", "augment.time_warp=3")[2]
    )
    write_calls(tmp_path / "data", range(2))
    (tmp_path / "data/synthetic001.txt").write_text("1000\t1200\ttrill\n")
    assert "synthetic001.wav ends at 1200 s" in cli("train", "detector", tmp_path / "data", "--out", tmp_path / "b")[2]


def test_auto_goes_on_with_the_best_trial_and_resumes(calls, tmp_path, monkeypatch):
    merits = iter([0.2, 0.9])
    monkeypatch.setattr("wavesmith.workflows.detector_selection._merit", lambda metrics: next(merits))
    settings = SMALL_DETECTOR | {"selection.encoders": ["spectrum"], "validation.count": 1}
    for _ in range(2):
        result = wavesmith.train(
            "detector", calls, out=tmp_path, preset="auto", steps=4, settings=settings, audio=False
        )
        assert (result["chosen"], result["trials"], result["steps"]) == ("spectrum", {"fast": 0.2, "spectrum": 0.9}, 4)
    assert wavesmith.load(tmp_path)._saved.card.settings["encoder"]["kind"] == "spectrum"
    summaries = [json.loads(path.read_text())["summary"] for path in tmp_path.glob("candidates/*/run.json")]
    assert len(summaries) == 2 and summaries[0] == summaries[1] and (tmp_path / "report.html").is_file()
