"""The trackers, read back from their real stores."""

import json
import subprocess
import sys

import pytest

from support import SMALL_CLASSIFIER, set_flags
from toy import records
from wavesmith import errors
from wavesmith.tracking.tensorboard_log import TensorBoardLog


@pytest.fixture
def train(cli, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *flags: cli(
        "train", "classifier", words, "--out", tmp_path / "run", *set_flags(SMALL_CLASSIFIER), *flags
    )


def test_both_trackers_hold_the_run_across_a_resume(train, tmp_path):
    flags = ["--tensorboard", "--mlflow", *set_flags({"tracking.name": "first", "tracking.tags": '["a=b", "c"]'})]
    run = tmp_path / "run"
    for steps in (10, 20):
        code, output, error = train(f"--steps={steps}", "--json", *flags)
        assert code == 0 and "failed" not in error and json.loads(output)["steps"] == steps
    expected = {record["step"]: pytest.approx(record["loss"]) for record in records(run, "train")}

    from mlflow import MlflowClient
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert {event.step: event.value for event in events.Scalars("train/loss")} == expected
    assert events.Images("validation/confusion") and events.Histograms("weights/model.head.weight")
    assert any("Tdnn" in node.name for node in events.Graph().node)
    assert set((run / "tensorboard/00020/default/metadata.tsv").read_text().split()) == {f"word{n}" for n in range(4)}

    client = MlflowClient(f"sqlite:///{run}/mlflow.db")
    (stored,) = client.search_runs([client.get_experiment_by_name("wavesmith").experiment_id])
    assert {m.step: m.value for m in client.get_metric_history(stored.info.run_id, "train/loss")} == expected
    assert (stored.info.run_name, stored.info.status, stored.data.params["encoder.channels"]) == (
        "first",
        "FINISHED",
        "16",
    )
    assert int(stored.data.params["parameters"]) == json.loads((run / "run.json").read_text())["parameters"]
    assert (stored.data.tags["a"], stored.data.tags["c"]) == ("b", "") and "Tdnn" in stored.data.tags[
        "mlflow.note.content"
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_failing_tracker_never_ends_a_run(train, tmp_path, monkeypatch):
    monkeypatch.setattr(TensorBoardLog, "scalars", lambda *_: 1 / 0)
    code, _, error = train("--steps=12", "--tensorboard", "--mlflow=no-such-scheme://x")
    assert code == 0 and error.count("TensorBoard failed") == error.count("MLflow failed") == 1


@pytest.mark.parametrize("extra", ["tensorboard", "mlflow"])
def test_a_missing_extra_names_its_command(train, monkeypatch, extra):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    code, _, error = train("--steps=1", f"--{extra}")
    assert code == 2 and "pip install" in error and f"[{extra}]" in error


def test_no_tracker_is_even_imported_unless_asked_for(words, tmp_path):
    script = (
        "import sys, wavesmith as w; w.train('classifier', sys.argv[1], out=sys.argv[2], steps=0); print(*sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script, words, tmp_path], capture_output=True, text=True, check=True)
    assert not {"mlflow", "tensorboard"} & set(result.stdout.split())
