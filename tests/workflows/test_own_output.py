"""What Wavesmith wrote, and nobody corrected, is never the truth."""

import shutil

import numpy as np
import pytest

import wavesmith
from support import ROOT
from wavesmith.audio.synthetic import write_voices, write_wav

STORED = ROOT / "tests/stored/format-2"
SPEAKER = STORED / "work/exported-speaker"
CLASSIFIER = STORED / "work/blend/model"


def test_our_turns_are_no_reference_and_do_not_make_an_evaluation_one_of_diarization(cli, tmp_path):
    voices = tmp_path / "voices"
    write_voices(voices, range(3), clips=1, seconds=2.0)
    assert cli("diarize", SPEAKER, voices, "--out", voices / "turns.rttm")[0] == 0
    assert "eer" in wavesmith.evaluate(SPEAKER, voices)
    code, _, errors = cli("evaluate", SPEAKER, voices, "--collar", 0)
    assert code == 2 and "turns.rttm: is Wavesmith's own output" in errors
    with (voices / "turns.rttm").open("a") as file:
        file.write("\n")
    assert "der" in wavesmith.evaluate(SPEAKER, voices)


def test_our_labels_are_no_truth_until_they_are_corrected(cli, tmp_path):
    model = shutil.copytree(CLASSIFIER, tmp_path / "model")
    clips = tmp_path / "clips"
    for number, label in enumerate(wavesmith.load(model).labels * 2):
        write_wav(clips / f"{label}/{number}.wav", np.random.default_rng(number).normal(0, 0.1, 8000))
    table = tmp_path / "labels.csv"
    assert cli("classify", model, clips, "--out", table)[0] == 0
    with pytest.raises(wavesmith.WavesmithError, match="own output"):
        wavesmith.evaluate(model, table)
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    assert wavesmith.evaluate(model, table)["accuracy"] == 1
    first = wavesmith.evaluate(model, clips, predictions=tmp_path / "rows.csv")
    assert type(first) is dict and wavesmith.evaluate(model, tmp_path / "rows.csv")["accuracy"] == first["accuracy"]


def test_our_events_are_no_truth_even_as_copies(cli, detector_run, calls, tmp_path):
    model = detector_run / "model"
    folder = tmp_path / "audio"
    assert cli("detect", model, calls, "--out", folder)[0] == 0
    first, *_ = audio = [shutil.copy(path, folder) for path in sorted(calls.glob("*.wav"))]
    with pytest.raises(wavesmith.WavesmithError, match="own output"):
        wavesmith.load(model).evaluate(folder)
    copies = shutil.copytree(folder, tmp_path / "copies", ignore=shutil.ignore_patterns(".*"))
    assert any("exactly what this model finds" in text for text in wavesmith.load(model).evaluate(copies)["warnings"])
    shutil.copy(min(calls.glob("*.txt")), first.replace(".wav", ".txt"))
    result = wavesmith.load(model).evaluate(folder)
    assert result["recordings"] == 1 and sum("own output" in p["cause"] for p in result["problems"]) == len(audio) - 1


def test_false_alarms_lead_where_there_is_no_event(cli, tmp_path):
    run = shutil.copytree(STORED / "presets/detector-fast", tmp_path / "run")
    write_wav(tmp_path / "quiet/night.wav", np.random.default_rng(0).normal(0, 0.01, 48_000))
    (tmp_path / "quiet/night.txt").touch()
    code, output, errors = cli("evaluate", run, tmp_path / "quiet")
    assert code == 0 and output.startswith("False alarms") and "F1" not in output, errors
    assert "<p>False alarms an hour</p>" in (run / "report.html").read_text()
