import numpy as np
import pytest
from scipy.stats import binomtest

import wavesmith
from support import ROOT
from wavesmith.audio.synthetic import write_voices
from wavesmith.export.exporter import is_worse
from wavesmith.inference.parity_check import Outcomes
from wavesmith.models.store import read_model
from wavesmith.tasks.detector.parity import parity_check
from wavesmith.workflows.load import open_runtime

STORED = ROOT / "tests/stored/format-2"


def is_refused(before, after, higher_is_better=True):
    before, after = map(Outcomes.mean_of, (before, after))
    return is_worse(after.metric - before.metric, after.change_interval(before), higher_is_better)


@pytest.mark.parametrize(("lost", "gained"), [(0, 0), (1, 0), (3, 0), (7, 0), (5, 3), (12, 9), (16, 2), (2, 16)])
def test_the_verdict_is_that_of_the_exact_sign_test(lost, gained):
    same = [1] * 180 + [0] * 20
    before, after = same + [1] * lost + [0] * gained, same + [0] * lost + [1] * gained
    is_shown = lost > 0 and binomtest(lost, lost + gained, alternative="greater").pvalue < 0.025
    assert is_refused(before, after) == is_shown
    assert is_refused(1 - np.array(before), 1 - np.array(after), higher_is_better=False) == is_shown


def test_a_steady_loss_counts_only_if_it_matters():
    before = np.random.default_rng(0).uniform(0.7, 0.9, 100)
    assert is_refused(before, before - 0.01) and not is_refused(before, before - 0.0005)


def test_int8_hears_no_test_part_and_owns_up_to_what_it_heard(tmp_path):
    write_voices(tmp_path / "data/train", range(200, 204), clips=1, seconds=1.0)
    write_voices(tmp_path / "data/test", range(210, 214), clips=1, seconds=1.0)
    report = wavesmith.export_model(
        STORED / "work/exported-speaker", out=tmp_path / "small", int8=True, data=tmp_path / "data"
    )
    assert report["inputs"] == len(list((tmp_path / "data/train").rglob("*.wav")))
    low, high = report["stages"]["int8"]["change_interval"]
    assert low <= 0 <= high
    assert "leak" not in wavesmith.evaluate(tmp_path / "small", tmp_path / "data")["warning_kinds"]
    assert "leak" in wavesmith.evaluate(tmp_path / "small", tmp_path / "data/train")["warning_kinds"]


def test_a_detectors_outcomes_add_up_to_its_event_f1(detector_run, calls):
    saved = read_model(detector_run)
    with parity_check(saved, calls) as parity:
        outcomes = parity.run(open_runtime(saved, "cpu"))
    assert 0 < outcomes.metric == pytest.approx(wavesmith.load(detector_run).evaluate(calls)["event_f1"], abs=0.01)
