"""A model's weights and card, and the formats of what is stored."""

import json
import shutil

import numpy as np
import pytest

import wavesmith
from support import ROOT, sweeps
from wavesmith import migrations
from wavesmith.models import store
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel, read_model

STORED = ROOT / "tests/stored/format-1/presets"


@pytest.mark.parametrize("writes_before_the_kill", [0, 1])
def test_weights_are_never_read_with_another_card(tmp_path, monkeypatch, writes_before_the_kill):
    def version(number):
        card = Card(task="speaker", settings={}, preprocessing={}, thresholds={"slope": number})
        return SavedModel(tmp_path, card, {"weight": np.full(2, number, np.float32)}, {})

    def killed(path, content, write=store.write_bytes):
        if writes_before_the_kill:
            write(path, content)
        raise KeyboardInterrupt

    version(1).write()
    monkeypatch.setattr(store, "write_bytes", killed)
    with pytest.raises(KeyboardInterrupt):
        version(2).write()
    saved = read_model(tmp_path)
    assert saved.card.thresholds["slope"] == saved.weights["weight"][0] == 1 + writes_before_the_kill


def test_a_model_opens_whatever_became_of_its_training_settings(tmp_path):
    model = shutil.copytree(STORED / "speaker-fast/model", tmp_path / "model")
    card = json.loads((model / "model.json").read_text())
    card["settings"] |= {"optimiser": {"name": "withdrawn"}, "loss": {"kind": "withdrawn"}, "withdrawn": {}}
    (model / "model.json").write_text(json.dumps(card))
    np.testing.assert_array_equal(
        wavesmith.load(model).embed(sweeps()), wavesmith.load(STORED / "speaker-fast").embed(sweeps())
    )


def test_each_kind_has_a_migration_from_every_format():
    lists = [value for name, value in vars(migrations).items() if name.endswith("_MIGRATIONS")]
    assert len(lists) == 5 and all(len(steps) == migrations.FORMAT - 1 for steps in lists)


def test_a_float_export_of_format_1_keeps_its_front_end_out_of_int8(voices, tmp_path):
    layers = wavesmith.export_model(STORED.parent / "exported", out=tmp_path, int8=True, data=voices)["layers"]
    assert not any("features" in layer for layer in layers)
