"""Real processes: kills, torchrun, and the GPU."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import wavesmith
from support import ROOT, TINY, set_flags
from toy import Toy, records, train_toy

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


def test_two_processes_equal_one_with_the_joined_batch(tmp_path):
    settings = {"budget.steps": 6, "optimiser": {"name": "sgd", "rate": 0.02, "accumulate": 2}}
    script = ROOT / "tests/toy.py"
    subprocess.run([*TORCHRUN, "--nproc-per-node=2", script, tmp_path, json.dumps(settings)], check=True, timeout=200)
    alone = Toy(rows=8)
    train_toy(tmp_path / "alone", alone, settings)
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"rank{rank}.pt"), alone.objective.state_dict())
    assert records(tmp_path, "train")[-1]["signal_seconds"] == 96


def test_the_speaker_task_trains_under_torchrun(voices, speaker_run, tmp_path):
    train = ["train", "speaker", voices, "--out", tmp_path, "--steps", "120", "--device", "cpu", "--json"]
    command = [*TORCHRUN, "--nproc-per-node=2", "-m", "wavesmith", *train, *set_flags(TINY)]
    figures = json.loads(subprocess.run(command, check=True, timeout=200, stdout=subprocess.PIPE).stdout)
    assert figures["trials"] == records(speaker_run, "validation")[0]["trials"] and figures["eer"] < 0.2


def test_the_classifier_cross_validates_under_torchrun(voices, tmp_path):
    listing = "".join(f"{path},{path.parts[-3] < 'synthetic008'},{path.parts[-3]}\n" for path in voices.rglob("*.wav"))
    (tmp_path / "halves.csv").write_text(f"path,label,speaker\n{listing}")
    train = ["train", "classifier", tmp_path / "halves.csv", "--out", tmp_path / "run", "--steps=12", "--folds=2"]
    flags = ["--device=cpu", "--json", *set_flags({"batch.sampler": "bucketing", "batch.size": 8})]
    command = [*TORCHRUN, "--nproc-per-node=2", "-m", "wavesmith", *train, *flags]
    figures = json.loads(subprocess.run(command, check=True, timeout=200, stdout=subprocess.PIPE).stdout)
    assert np.sum(figures["confusion"]) == 64 and np.sum(figures["validation"]["confusion"]) == 8


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_a_model_trained_on_a_gpu_runs_on_both_devices(voices, tmp_path, precision):
    settings = TINY | {"training.precision": precision, "augment.copies": True}
    assert wavesmith.train("speaker", voices, out=tmp_path, steps=120, settings=settings, device="cuda")["eer"] < 0.3
    clip = next(voices.rglob("*.wav"))
    assert np.dot(*(wavesmith.load(tmp_path, device=device).embed(clip) for device in ("cpu", "cuda"))) > 0.999
