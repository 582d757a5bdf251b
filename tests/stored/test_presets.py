"""A run of every preset and encoder, as scripts/store_runs.py wrote it with the release of each format."""

import json
import runpy
import shutil
from difflib import SequenceMatcher
from pathlib import Path

import pytest

import wavesmith

ROOT = Path(__file__).parents[2]
HERE = Path(__file__).parent


def stored_by_folder(kind):
    """What expected.json holds for the "runs" or "models" of every format."""
    return {
        f"{listing.parent.relative_to(HERE).as_posix()}/{name}": expected
        for listing in sorted(HERE.glob("format-*/presets/expected.json"))
        for name, expected in json.loads(listing.read_text())[kind].items()
    }


RUNS = stored_by_folder("runs")
OUTPUTS = stored_by_folder("models") | {name: run["output"] for name, run in RUNS.items()}


@pytest.fixture(scope="module")
def output_of():
    runpy.run_path(str(ROOT / "examples/own_parts.py"))
    return runpy.run_path(str(ROOT / "scripts/store_runs.py"))["output_of"]


def assert_same_output(found, expected):
    if isinstance(expected, str):
        assert len(expected) > 50
        assert SequenceMatcher(None, found, expected, autojunk=False).ratio() > 0.98
    else:
        assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_stored_model_gives_its_old_output(name, output_of):
    assert_same_output(output_of(HERE / name), OUTPUTS[name])


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_goes_on_as_its_release_would(name, output_of, tmp_path):
    """The last step's loss follows from the stored weights and from the optimiser's state for each of them."""
    stored = RUNS[name]
    original = HERE / name
    run = shutil.copytree(original, tmp_path / original.name)
    assert "</html>" in wavesmith.report(run).read_text()
    init = stored["init"] and original.parent / stored["init"]
    data = original.parent / stored["data"]
    wavesmith.train(**stored["command"], data=data, init=init, out=run, steps=stored["resumed_steps"], device="cpu")
    records = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    losses = [record["loss"] for record in records if record["kind"] == "train"]
    assert losses[-1] == pytest.approx(stored["resumed_loss"], rel=1e-3)
