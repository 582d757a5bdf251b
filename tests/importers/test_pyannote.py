import json

import numpy as np
import pytest
import torch

import wavesmith
from conversations import RECORDED, write_pyannote_checkpoint
from support import sweeps
from wavesmith.inference.segmentation import powerset


def test_the_import_and_its_export_give_what_pyannotes_code_gave(tmp_path):
    write_pyannote_checkpoint(tmp_path / "pytorch_model.bin")
    assert wavesmith.import_model(tmp_path, out=tmp_path / "model")["task"] == "segmentation"
    wavesmith.export_model(tmp_path / "model", out=tmp_path / "exported")
    recorded = json.loads(RECORDED.read_text())
    assert np.std(recorded["every_eighth"], axis=0).min() > 0.01
    for name in ("model", "exported"):
        model = wavesmith.load(tmp_path / name)
        (output,) = model._runtime(sweeps()[None], np.array([len(sweeps())]))
        assert len(output) == recorded["frames"]
        np.testing.assert_allclose(output[::8], recorded["every_eighth"], atol=2e-4)
    assert (model._numbers["frame_samples"], model._numbers["first_centre_samples"]) == (270, 495)


def test_the_classes_are_in_pyannotes_order():
    speaking = [np.flatnonzero(row).tolist() for row in powerset(3, 2)]
    assert speaking == [[], [0], [1], [2], [0, 1], [0, 2], [1, 2]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"powerset_max_classes": None}, "not a powerset"),
        ({"classes": ["a", "b"]}, "do not fit"),
        ({"duration": "long"}, "does not say what its outputs mean"),
        ({"extra": torch.nn.Identity()}, "would run code"),
    ],
)
def test_other_pyannote_models_are_refused(changes, cause, tmp_path):
    with pytest.raises(wavesmith.WavesmithError, match=cause):
        wavesmith.import_model(write_pyannote_checkpoint(tmp_path / "a.ckpt", **changes), out=tmp_path / "model")


def test_it_neither_trains_nor_is_evaluated_alone(cli, voices, tmp_path):
    wavesmith.import_model(write_pyannote_checkpoint(tmp_path / "a.ckpt"), out=tmp_path / "model")
    code, _, error = cli("train", "segmentation", voices, "--out", tmp_path / "run")
    assert code == 2 and "cannot be trained" in error
    code, _, error = cli("evaluate", tmp_path / "model", voices)
    assert code == 2 and "--segmentation" in error
