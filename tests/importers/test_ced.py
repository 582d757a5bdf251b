"""CED, against what its publisher's code gave with the same seeded weights."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import wavesmith
from support import seeded_weights, sweeps
from wavesmith.models.store import read_model
from wavesmith.tasks.common.frozen_encoder import frozen_network

RECORDED = json.loads((Path(__file__).parent / "recorded/ced.json").read_text())


def imported(folder, weights):
    (folder / "hub").mkdir()
    (folder / "hub/config.json").write_text(json.dumps(RECORDED["config"] | {"model_type": "ced"}))
    safetensors.numpy.save_file(weights, folder / "hub/model.safetensors")
    wavesmith.import_model(folder / "hub", out=folder / "model")
    return folder / "model"


def test_it_gives_the_frames_of_its_publishers_code_alone_and_in_a_batch(tmp_path):
    folder = imported(tmp_path, seeded_weights(RECORDED["shapes"]))
    wavesmith.export_model(folder, out=tmp_path / "exported")
    for model in map(wavesmith.load, (folder, tmp_path / "exported")):
        for seconds, expected in RECORDED["outputs"].items():
            np.testing.assert_allclose(model.features(sweeps(float(seconds))), expected, atol=2e-3)
    network, _ = frozen_network(read_model(folder), 16_000, level=False)
    clips = torch.from_numpy(sweeps(1.3)).repeat(2, 1)
    together = network.embed(clips, torch.tensor([clips.shape[1], 2000]))
    torch.testing.assert_close(together[1:], network.embed(clips[:1, :2000]), atol=1e-4, rtol=0)


def test_a_missing_tensor_is_named(tmp_path):
    weights = seeded_weights(RECORDED["shapes"])
    del weights["encoder.freq_pos_embed"]
    with pytest.raises(wavesmith.WavesmithError, match="freq_pos_embed"):
        imported(tmp_path, weights)
