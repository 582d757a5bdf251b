"""Exports, against the names, shapes and configs of folders that Bonito ran."""

import json
import tomllib

import pytest
import torch

import wavesmith
from bonito_models import (
    CRF_DESIGNS,
    NETWORKS,
    READS,
    assert_scores_as_recorded,
    bonito_folder,
    dorado_folder,
    dorado_tensors,
)
from support import ROOT, asked_settings
from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model
from wavesmith.settings import updated
from wavesmith.tasks.basecaller.interchange import tensor_files
from wavesmith.tasks.basecaller.interchange.designs import unmet_needs

STORED = ROOT / "tests/stored/format-1/presets"


def model_of(design, tmp_path):
    wavesmith.import_model(bonito_folder(tmp_path / design, design), out=tmp_path / f"{design}-model")
    return tmp_path / f"{design}-model"


def config_in(folder):
    return tomllib.loads((folder / "config.toml").read_text())


@pytest.mark.parametrize("design", NETWORKS)
def test_bonito_gets_back_its_own_tensors_in_their_order(design, tmp_path):
    wavesmith.export_model(model_of(design, tmp_path), out=tmp_path / "out", format="bonito")
    theirs, ours = (torch.load(tmp_path / name / "weights_1.tar") for name in (design, "out"))
    assert list(ours) == list(theirs)
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    if design != "v3":  # whose layers are listed in full
        run_info = READS["run_info"] | {"chemistry": "rna004"}
        assert config_in(tmp_path / "out") == NETWORKS[design] | READS | {"run_info": run_info}
    wavesmith.import_model(tmp_path / "out", out=tmp_path / "again")
    assert_scores_as_recorded(tmp_path / "again", design)


@pytest.mark.filterwarnings("ignore:`torch.jit.load`")
@pytest.mark.parametrize("design", CRF_DESIGNS)
def test_dorado_gets_folded_tensors_that_torchscript_loads(design, tmp_path):
    wavesmith.export_model(model_of(design, tmp_path), out=tmp_path / "out", format="dorado")
    expected = dorado_tensors(design)
    for name in [name for name in expected if "bias_hh" in name]:
        expected[name.replace("_hh", "_ih")] += expected[name]
        expected[name].zero_()
    loaded = {file.stem: torch.jit.load(file).state_dict() for file in (tmp_path / "out").glob("*.tensor")}
    torch.testing.assert_close(loaded, {name: {"0": tensor} for name, tensor in expected.items()})
    without_norms = json.loads(json.dumps(NETWORKS[design]).replace(', "norm": "batchnorm"', ""))
    assert config_in(tmp_path / "out").items() >= without_norms.items()
    assert "research only" in (tmp_path / "out/config.toml").read_text()


@pytest.mark.parametrize("preset", ["crf", "crf-small", "transformer", "transformer-small"])
def test_both_tools_run_the_presets_that_the_error_names(preset):
    settings = asked_settings("basecaller", preset=preset)
    assert unmet_needs(settings, "dorado") == unmet_needs(settings, "bonito") == []


@pytest.mark.parametrize(
    ("design", "change", "need"),
    [
        ("v5", {"head.blank_score": 1.0}, "blank_score"),
        ("v5", {"head.bias": True}, "without bias"),
        ("v5", {"head.scale": 5.0}, "a linear head"),
        ("v5", {"head.tanh": True, "head.scale": 5.0}, "a linear head"),
        ("v5", (0, {"width": 9}), "of width 5"),
        ("v5", (1, {"size": 32}), "the second of size 16"),
        ("v4", (0, {"size": 4}), "of 4 as in crf"),
        ("v5", {"head.clamp": [-4, 4]}, "head.clamp of"),
        ("v4", {"head.clamp": None}, "where the encoder has clamps"),
        ("v3", {"head.tanh": False}, "tanh times"),
        ("transformer", {"head.tanh": True}, "without bias or tanh"),
        ("v5", (0, {"size": 8}), "of size 16, or"),
        ("v5", (1, {"activation": "relu"}), "swish or tanh"),
        ("v5", (3, {"reverse": False}), "alternate"),
        ("v5", (4, {"size": 32}), "as wide"),
        ("v4", (1, {"high": 3.0}), "cut swish"),
        ("v4", (9, {"activation": "tanh"}), "one linear layer at most"),
        ("v3", (1, {"width": 7}), "the layers of crf"),
    ],
)
def test_what_dorado_would_load_and_call_wrongly_is_refused(design, change, need, tmp_path):
    settings = asked_settings("basecaller", configs=(bonito_folder(tmp_path / design, design) / "config.toml",))
    if isinstance(change, tuple):
        layers = [layer.model_dump() for layer in settings.encoder.layers]
        layers[change[0]] |= change[1]
        change = {"encoder.layers": layers}
    (unmet,) = unmet_needs(updated(settings, change), "dorado")
    assert need in unmet


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("basecaller-fast", ["dorado"], "--preset crf-small"),
        ("basecaller-fast", ["bonito"], "--preset crf-small"),
        ("basecaller-quartznet", ["dorado"], "--preset crf-small"),
        ("basecaller-crf", ["dorado", "--int8"], "--int8 is for ONNX"),
        ("speaker-ecapa", ["dorado"], "is for basecallers"),
    ],
)
def test_other_models_get_the_remedy_and_no_folder(model, flags, message, cli, tmp_path):
    code, _, error = cli("export", STORED / model, "--out", tmp_path / "out", "--format", *flags)
    assert code == 2 and message in error and not (tmp_path / "out").exists()


def test_a_run_is_calibrated_anew_and_its_chemistry_is_never_assumed(chunks, cli, tmp_path):
    convolutions = [
        {"kind": "convolution", "size": 16, "width": 5, "stride": n, "activation": "swish"} for n in (1, 1, 5)
    ]
    layers = [*convolutions, {"kind": "lstm", "size": 16, "reverse": True, "bias": False}]
    head = {"head.bias": False, "head.tanh": False, "head.scale": 1.0, "head.state_length": 1}
    settings = {"encoder.layers": layers, **head, "data.validation_chunks": 4}
    wavesmith.train("basecaller", chunks, out=tmp_path / "run", preset="crf-small", steps=2, settings=settings)
    command = ["export", tmp_path / "run", "--format", "dorado", "--out", tmp_path / "out", "--json"]
    for flags in ([], ["--sample-rate=4000"], ["--chemistry=rna004"]):
        code, _, error = cli(*command, *flags)
        assert code == 2 and "--chemistry r10.4.1 --sample-rate" in error and not (tmp_path / "out").exists()
    wavesmith.export_model(tmp_path / "run", out=tmp_path / "bonito", format="bonito")
    assert "run_info" not in config_in(tmp_path / "bonito")
    code, output, error = cli(*command, "--chemistry=rna002", "--sample-rate=3000")
    stages = json.loads(output)["stages"]
    assert code == 0 and stages["dorado"]["metric"] == pytest.approx(stages["source"]["metric"], abs=1e-3)
    config = config_in(tmp_path / "out")
    assert config["run_info"] == {"sample_type": "rna002", "sample_rate": 3000, "chemistry": "rna002"}
    assert "Calibrating" in error
    assert config["scaling"] == {"strategy": "med_mad"} and (tmp_path / "out/4.rnn.bias_hh_l0.tensor").is_file()
    assert config["qscore"]["bias"] not in (0, read_model(tmp_path / "run").card.thresholds["quality_bias"])


@pytest.mark.parametrize(("design", "line"), [("v5", (1.05, -0.6)), ("quartznet", (0.5, 2.5))])
def test_only_a_crfs_stated_calibration_is_trusted(design, line, tmp_path):
    thresholds = read_model(model_of(design, tmp_path)).card.thresholds
    assert (thresholds["quality_scale"], thresholds["quality_bias"]) == line


def test_dorado_gets_no_folder_that_would_mislead_it(tmp_path, capsys):
    model = model_of("transformer", tmp_path)
    for name, options, cause in [
        ("sup", {}, "its own model"),
        ("out", {"chemistry": "r10.4.1"}, "contradicts"),
        ("out", {"sample_rate": 5000}, "contradicts"),
    ]:
        with pytest.raises(WavesmithError, match=cause):
            wavesmith.export_model(model, out=tmp_path / name, format="dorado", **options)
    wavesmith.export_model(model, out=tmp_path / "out", format="dorado", sample_rate=4000)
    assert "attention heads" in capsys.readouterr().err


def test_only_an_unchanged_export_is_replaced(tmp_path):
    model = model_of("v5", tmp_path)
    out = tmp_path / "out"
    for tool in ("dorado", "bonito"):
        wavesmith.export_model(model, out=out, format=tool)
    assert {path.name for path in out.glob("[!.]*")} == {"config.toml", "weights_1.tar"}
    (out / "config.toml").write_text("# edited")
    for folder in (out, tmp_path / "v5", dorado_folder(tmp_path / "released", "v5")):
        with pytest.raises(WavesmithError, match="holds other work"):
            wavesmith.export_model(model, out=folder, format="dorado")


def test_an_export_that_imports_as_another_model_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(tensor_files, "with_rows_transposed", lambda arrays, groups: arrays)
    with pytest.raises(WavesmithError, match="nothing was written"):
        wavesmith.export_model(model_of("v5", tmp_path), out=tmp_path / "out", format="bonito")
    assert not (tmp_path / "out").exists()
