"""The command that reruns the benchmarks, on a suite of its own."""

import json
import runpy
import tomllib

import pytest
import torch

from support import ROOT


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return runpy.run_path(str(ROOT / "benchmarks/rerun.py"))


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="it records the commit")
def test_results_name_the_processor_and_only_failures_run_again(script, tmp_path):
    commands = {
        "model": 'mkdir "$KEPT/model"; echo text; echo \'{"eer": 0.5}\'',
        "unasked": "true",
        "flaky": 'mkdir "$KEPT/flaky"; test -d "$KEPT/model"; test -f "$DATA/mended"; true',
        "last": 'test -d "$KEPT/flaky"',
    }
    suite = {name: {"minutes": 1, "run": command} for name, command in commands.items()}
    results = tmp_path / "the results"
    assert script["rerun"](["last"], suite, tmp_path, results) == ["flaky", "last"]
    first = json.loads((results / "model.json").read_text())
    assert first["figures"] == [{"eer": 0.5}] and first["processor"] == torch.cpu.get_capabilities()["cpu_name"]
    (tmp_path / "mended").touch()
    assert script["rerun"](["last"], suite, tmp_path, results) == []
    assert {path.stem for path in results.glob("*.json")} == {"model", "flaky", "last"}
    assert json.loads((results / "model.json").read_text()) == first


def test_each_benchmark_stands_below_those_that_it_needs(script):
    suite = tomllib.loads((ROOT / "benchmarks/suite.toml").read_text())
    for number, name in enumerate(suite):
        assert script["needs"](name, suite) <= set(list(suite)[:number]), name


def test_the_gpu_command_stops_a_slow_stage_in_time_for_the_next(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    gpu = runpy.run_path(str(ROOT / "benchmarks/gpu.py"))
    programs = {"slow": "import time; time.sleep(600)", "broken": "raise SystemExit(1)", "sound": "pass"}
    stages = [gpu["Stage"](name, 30, ["-c", program]) for name, program in programs.items()]
    assert not gpu["run"](stages, 60.2, {})
    outcomes = [json.loads(line)["outcome"] for line in capsys.readouterr().out.splitlines()]
    assert outcomes == ["out of time", "failed", "passed"]
    assert sum(stage.seconds for stage in gpu["stages"](ROOT, False)) < gpu["ALL_SECONDS"] < 600
