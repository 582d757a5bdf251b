"""What can be known of the GPU path without a GPU."""

import json
import runpy

import pytest
import torch

import wavesmith
from pretend_gpu import GPU, pretend_gpu
from support import ROOT
from wavesmith.engine.stepper import needs_loss_scaling

RUNS = {
    name: run | {"folder": listing.parent}
    for listing in sorted(ROOT.glob("tests/stored/format-*/presets/expected.json"))
    for name, run in json.loads(listing.read_text())["runs"].items()
}


pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA")


def test_the_pretence_finds_planted_faults(monkeypatch):
    with pretend_gpu(monkeypatch) as mode:
        on_gpu = torch.ones(2, device=GPU)
        (on_gpu * 2).cpu().numpy()
        assert not mode.faults
        on_gpu + torch.ones(2)
        on_gpu.numpy()
    assert sorted(name for name, *_ in mode.faults) == ["add", "numpy"]


@pytest.mark.parametrize("name", RUNS)
def test_no_tensor_is_on_the_wrong_device(name, tmp_path, monkeypatch):
    runpy.run_path(str(ROOT / "examples/own_parts.py"))
    stored = RUNS[name]
    data = stored["folder"] / stored["data"]
    command = stored["command"] | {
        "data": data,
        "init": stored["init"] and stored["folder"] / stored["init"],
        "out": tmp_path,
    }
    if stored["data"] == "clips" and "pase" not in name:
        command["settings"] = command["settings"] | {"augment.noise": 0.5, "augment.reverb": 0.5}
    with pretend_gpu(monkeypatch) as mode:
        for steps in (1, 2):
            assert wavesmith.train(**command, steps=steps)["steps"] == steps
        wavesmith.evaluate(tmp_path, data)
    assert "cuda" in json.loads((tmp_path / "run.json").read_text())["device"] and not mode.faults


def test_the_loss_is_scaled_wherever_cudnn_would_run_in_float16():
    recurrent = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.GRU(2, 2))
    assert needs_loss_scaling(recurrent, torch.bfloat16, GPU)
    assert needs_loss_scaling(recurrent[:1], torch.float16, GPU)
    assert not needs_loss_scaling(recurrent[:1], torch.bfloat16, GPU)
    assert not needs_loss_scaling(recurrent, torch.float32, GPU)
    assert not needs_loss_scaling(recurrent, torch.bfloat16, torch.device("cpu"))


@pytest.mark.gpu
def test_small_gradients_survive_a_recurrent_layer_on_a_gpu():
    layer = torch.nn.LSTM(16, 16).cuda()
    signal = torch.randn(50, 4, 16, device="cuda")
    gradients = []
    for precision in (torch.float32, torch.bfloat16):
        scaler = torch.amp.GradScaler(enabled=needs_loss_scaling(layer, precision, GPU))
        with torch.autocast("cuda", torch.bfloat16, precision == torch.bfloat16):
            loss = 1e-8 * layer(signal)[0].float().sum()
        gradients.append(torch.autograd.grad(scaler.scale(loss), layer.weight_ih_l0)[0] / scaler.get_scale())
    assert (gradients[1] - gradients[0]).norm() < 0.05 * gradients[0].norm()
