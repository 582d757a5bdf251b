"""Dorado's and Bonito's folders, against what Bonito's own code made of the same weights."""

import os
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import wavesmith
from bonito_models import (
    CRF_DESIGNS,
    NETWORKS,
    READS,
    SIGNAL,
    assert_scores_as_recorded,
    bonito_folder,
    dorado_folder,
)
from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model
from wavesmith.tasks.basecaller.calling.runtimes import DecodingRuntime
from wavesmith.tasks.basecaller.decoders.decoder import Decoder
from wavesmith.tasks.basecaller.networks.int8_instructions import instruction_sets
from wavesmith.workflows.load import open_runtime

FIRST = "0.conv.bias.tensor"


def imported(source):
    wavesmith.import_model(source, out=source.with_name("model"))
    return source.with_name("model")


def rewrite(archive, ending, content):
    with zipfile.ZipFile(archive) as file:
        entries = {name: file.read(name) for name in file.namelist()}
    assert any(name.endswith(ending) for name in entries)
    with zipfile.ZipFile(archive, "w") as file:
        for name, old in entries.items():
            file.writestr(name, content if name.endswith(ending) else old)


@pytest.mark.parametrize("design", NETWORKS)
def test_a_bonito_folder_scores_as_bonito_did(design, tmp_path):
    assert_scores_as_recorded(imported(bonito_folder(tmp_path / "source", design)), design)


@pytest.mark.parametrize("design", CRF_DESIGNS)
def test_a_dorado_folder_scores_as_bonito_did(design, tmp_path):
    assert_scores_as_recorded(imported(dorado_folder(tmp_path / "source", design)), design)


def test_a_transformer_goes_on_to_onnx_at_any_length(tmp_path):
    wavesmith.export_model(imported(bonito_folder(tmp_path / "source", "transformer")), out=tmp_path / "onnx")
    assert_scores_as_recorded(tmp_path / "onnx", "transformer")


@pytest.mark.parametrize("name", ["dna_r9.4.1_e8_hac@v3.3", "dna_r10.4.1_e8.2_400bps_hac@v5.0.0"])
@pytest.mark.parametrize(
    ("reads", "expected"),
    [
        (READS, {"scaling": "pa", "mean": 80, "deviation": 17, "chemistry": "rna004", "sample_rate": 4000}),
        ({"scaling": {"strategy": "med_mad"}}, {"scaling": "medmad"}),
        ({}, {"scaling": "quantile"}),
    ],
)
def test_scaling_comes_from_the_config_whatever_the_folders_name(name, reads, expected, tmp_path):
    card = read_model(imported(bonito_folder(tmp_path / name, "v5", reads))).card
    assert card.preprocessing.items() >= expected.items()


def test_torchscript_is_never_read_and_a_pickle_that_calls_is_refused(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    source = dorado_folder(tmp_path / "source", "v5")
    rewrite(source / FIRST, ".py", b"this would not compile")
    assert_scores_as_recorded(imported(source), "v5")
    rewrite(source / FIRST, "data.pkl", pickle.dumps(Call()))
    with pytest.raises(WavesmithError, match=f"{FIRST}: is refused.*mkdir"):
        imported(source)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / FIRST).unlink(), "'0.conv.bias' is missing"),
        (lambda folder: (folder / FIRST).write_bytes(b"PK"), f"{FIRST}: is damaged"),
        (lambda folder: rewrite(folder / FIRST, "data/0", bytes(8)), f"{FIRST}: is damaged"),
        (lambda folder: rewrite(folder / FIRST, "data/0", b"\xff" * 64), "not finite"),
        (lambda folder: (folder / "0.conv.weight.tensor").write_bytes((folder / FIRST).read_bytes()), "do not fit"),
        (lambda folder: (folder / "config.toml").unlink(), "without its config.toml"),
        (lambda folder: (folder / "config.toml").write_text("[modbases]"), "modified bases"),
    ],
)
def test_a_damaged_folder_gets_its_cause(damage, message, tmp_path):
    damage(dorado_folder(tmp_path / "source", "v5"))
    with pytest.raises(WavesmithError, match=message):
        imported(tmp_path / "source")


@pytest.mark.skipif(not instruction_sets(), reason="needs a processor with AVX2")
@pytest.mark.parametrize("design", ["v4", "v5"])
def test_an_imported_lstm_model_calls_in_eight_bits_and_nearly_as_in_float(design, tmp_path):
    model = imported(bonito_folder(tmp_path / "source", design))
    inputs = (SIGNAL[None], np.array([len(SIGNAL)]))
    in_float = open_runtime(read_model(model), "cpu")(*inputs)
    error = wavesmith.load(model, device="cpu")._runtime(*inputs) - in_float
    assert 0 < error.std() < 0.1 * in_float[0].std(0).mean()


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)],
)
@pytest.mark.parametrize("method", ["viterbi", "beam"])
def test_decoding_on_the_networks_device_gives_the_same_frames(method, device, tmp_path):
    saved = read_model(imported(bonito_folder(tmp_path / "source", "transformer")))
    runtime = open_runtime(saved, device)
    decoder = replace(Decoder.of(saved.card.settings, method), stay_penalty=0.3)
    chunks = SIGNAL.reshape(3, -1)
    expected = decoder.frames(runtime(chunks, np.full(3, chunks.shape[1])))
    np.testing.assert_allclose(DecodingRuntime(runtime, 1).frames(chunks, decoder), expected, atol=1e-3)
