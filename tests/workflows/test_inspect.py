"""`inspect` on what is not a corpus."""

import json

import numpy as np
import pytest
import torch

import wavesmith
from support import ROOT

STORED = ROOT / "tests/stored"
MODELS = sorted(path.parent for path in STORED.rglob("model.json"))


def test_a_training_folder(cli, chunks):
    found = wavesmith.inspect(chunks)
    lengths = np.load(chunks / "reference_lengths.npy")
    assert (found["training"]["chunks"], found["training"]["bases"]) == (len(lengths), lengths.sum())
    assert found["scaling"] == {"method": "medmad"} and "samples a base" in cli("inspect", chunks)[1]


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: str(folder.relative_to(STORED)))
def test_every_stored_model(folder):
    card = json.loads((folder / "model.json").read_text())
    found = json.loads(json.dumps(wavesmith.inspect(folder)))
    assert found["task"] == card["task"] and found["figures"].keys() == card["figures"].keys() - {"warnings"}
    assert ("scaling" in found) == (card["task"] == "basecaller")


def test_another_tools_model_before_and_after_import(cli, tmp_path):
    layers = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(40, 4), "linear": torch.nn.Linear(4, 8)})
    torch.save({"model_state": layers.state_dict()}, tmp_path / "encoder.pt")
    before = wavesmith.inspect(tmp_path / "encoder.pt")
    imported = wavesmith.import_model(tmp_path / "encoder.pt", out=tmp_path / "ours")
    assert before["imported"] == imported["format"] and "wavesmith import" in before["warnings"][0]
    assert imported["format"] in cli("inspect", tmp_path / "ours")[1]
    assert "unknown chemistry" in cli("inspect", STORED / "format-1/presets/basecaller-fast")[1]
