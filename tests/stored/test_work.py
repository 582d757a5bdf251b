"""What a release stores besides runs, as scripts/store_work.py wrote it with that release."""

import json
import runpy
import shutil
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from support import ROOT

STORED = Path(__file__).parent / "format-2/work"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def work(tmp_path):
    return shutil.copytree(STORED, tmp_path / "work")


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_stored_model_gives_its_old_output(name, work):
    output_of = runpy.run_path(str(ROOT / "scripts/store_runs.py"))["output_of"]
    assert output_of(work / name) == pytest.approx(EXPECTED["models"][name], abs=2e-3)


def test_a_stored_export_calls_its_old_bases():
    current = 90 + 13 * np.load(STORED / "../../format-1/presets/chunks/chunks.npy")[:3].ravel().astype(float)
    called = wavesmith.load(STORED / "exported-basecaller").call(current, decoder="viterbi").sequence
    assert len(called) > 50 and SequenceMatcher(None, called, EXPECTED["call"], autojunk=False).ratio() > 0.98


@pytest.mark.parametrize("name", EXPECTED["verdicts"])
def test_a_stored_calibration_gives_its_old_verdict(name):
    verdict = wavesmith.load(STORED / name).verify(STORED / "voice.wav", STORED / "voice.wav", false_accept=0.2)
    assert [verdict.probability, verdict.threshold] == pytest.approx(EXPECTED["verdicts"][name], abs=2e-3)


@pytest.mark.parametrize("name", EXPECTED["thresholds"])
def test_a_stored_gallery_keeps_its_threshold_and_takes_more_people(name, work):
    gallery = wavesmith.load(work / name)
    assert gallery.operating_point() == pytest.approx(EXPECTED["thresholds"][name], abs=2e-3)
    before = gallery.people
    assert len(before) == 16
    gallery.enrol(work / "voice.wav", name="visitor")
    assert wavesmith.load(work / name).people == before | {"visitor": 1}


def test_a_stored_blend_has_its_report_and_exports(work):
    assert "Candidates" in wavesmith.report(work / "blend").read_text()
    assert wavesmith.export_model(work / "blend", out=work / "exported-blend")["relative_error"] < 1e-3


def test_a_stored_study_is_extended(work):
    clips = STORED.parent / "presets/clips"
    study = EXPECTED["study"]
    result = wavesmith.tune("classifier", clips, out=work / "study", trials=3, steps=2, settings=study["settings"])
    assert [trial["value"] for trial in result["trials"][:2]] == study["values"] and len(result["trials"]) == 3


def test_a_stored_corpus_opens_at_its_rate():
    assert wavesmith.inspect(STORED / "corpus")["recordings"] == 3


def test_stored_label_files_are_still_known_as_unedited(work, cli):
    presets = STORED.parent / "presets"
    before = (work / "found/synthetic000.txt").read_text()
    code, _, errors = cli("detect", presets / "detector-fast", presets / "calls", "--out", work / "found")
    assert code == 0 and (work / "found/synthetic000.txt").read_text() != before, errors
