"""Names and hf: references, against a stand-in for huggingface_hub's download."""

import json
import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from huggingface_hub import errors
from huggingface_hub.utils import filter_repo_objects
from torch import nn

import wavesmith
from support import sweeps
from wavesmith.models.store import read_model


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """One repository, with a model and some code. `calls` are the downloads, and `fault` is what they raise."""
    repository = tmp_path / "repository"
    repository.mkdir()
    torch.manual_seed(0)
    state = nn.ModuleDict({"lstm": nn.LSTM(40, 16), "linear": nn.Linear(16, 16)}).state_dict()
    torch.save({"model_state": state}, repository / "avg_model.pt")
    (repository / "README.md").write_text("---\nlicense: mit\n---\n")
    (repository / "modeling.py").write_text("raise SystemExit")
    state = SimpleNamespace(calls=[], fault=None, snapshot=tmp_path / "hub/snapshots/abc123", repository=repository)

    def download(name, revision, **patterns):
        state.calls.append((name, revision))
        if state.fault:
            raise state.fault
        state.snapshot.mkdir(parents=True, exist_ok=True)
        names = [file.relative_to(repository).as_posix() for file in repository.rglob("*") if file.is_file()]
        for name in filter_repo_objects(names, **patterns):
            (state.snapshot / name).parent.mkdir(exist_ok=True)
            shutil.copy(repository / name, state.snapshot / name)
        return state.snapshot

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setenv("WAVESMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return state


def refusal(kind, status):
    response = SimpleNamespace(status_code=status, headers={}, request=None)
    return kind("refused", response=response)


def unreached(cause):
    """As huggingface_hub raises it when the Hub gave no list of files, and nothing is in its cache."""
    error = errors.LocalEntryNotFoundError("not in the cache")
    error.__cause__ = cause
    return error


def test_a_reference_is_fetched_once_and_keeps_its_origin_and_licence(hub, voices, tmp_path):
    assert wavesmith.load("hf:owner/voices@v2").embed(sweeps()).shape == (16,)
    assert set(hub.calls) == {("owner/voices", "v2")} and not (hub.snapshot / "modeling.py").exists()
    shutil.rmtree(hub.snapshot)
    hub.fault = errors.LocalEntryNotFoundError("offline")
    wavesmith.train("speaker", voices, out="run", init="hf:owner/voices@v2", steps=0, settings={"backend.crops": 32})
    shutil.rmtree(tmp_path / "cache")
    wavesmith.export_model("run", out="exported")
    card = read_model("exported").card
    assert (card.imported, card.licence) == ("GE2E from hf:owner/voices@abc123", "mit")


def test_models_lists_names_and_fetches_nothing(hub, cli):
    listed = {model["name"]: model for model in json.loads(cli("models", "--json")[1])["models"]}
    assert not hub.calls and not any(model["fetched"] for model in listed.values())
    assert listed["resnet34"]["licence"] in cli("models")[1]
    assert wavesmith.import_model("resnet34", out="copy")["licence"] == "CC-BY-4.0"
    wavesmith.load("ResNet34")
    assert {revision for _, revision in hub.calls} == {listed["resnet34"]["revision"]}
    assert all(len(listed[name]["revision"]) == 40 for name in ("resnet34", "campplus"))
    assert [model["name"] for model in wavesmith.released_models()["models"] if model["fetched"]] == ["resnet34"]


def test_a_folder_of_that_name_comes_first_and_an_unknown_name_fetches_nothing(hub, tmp_path):
    (tmp_path / "ecapa").mkdir()
    for name in ("ecapa", "whisper-tony", "owner/voices"):
        with pytest.raises(wavesmith.WavesmithError, match="`wavesmith models` lists"):
            wavesmith.load(name)
    with pytest.raises(wavesmith.WavesmithError, match="expected hf:OWNER/REPO"):
        wavesmith.load("hf:../../elsewhere")
    assert not hub.calls


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (unreached(OSError("certificate verify failed")), "cannot be reached: certificate verify failed"),
        (unreached(errors.OfflineModeIsEnabled()), "HF_HUB_OFFLINE is set"),
        (unreached(refusal(errors.HfHubHTTPError, 429)), "status 429. It has had too many requests"),
        (refusal(errors.HfHubHTTPError, 401), "status 401. Check your token"),
        (refusal(errors.GatedRepoError, 403), "is gated. Accept its conditions"),
        (refusal(errors.RepositoryNotFoundError, 404), "no such repository. Check its spelling"),
        (refusal(errors.HfHubHTTPError, 503), "status 503. The fault may be the Hub's"),
        (OSError("Consistency check failed"), "broke off: Consistency check failed. Run the same command again"),
    ],
)
def test_a_failed_download_gets_its_cause_and_remedy(hub, cli, fault, said):
    hub.fault = fault
    code, _, error = cli("import", "hf:owner/voices", "--out", "model")
    assert code == 2 and said in error
    hub.fault = None
    assert cli("import", "hf:owner/voices", "--out", "model")[0] == 0


def test_a_damaged_download_says_what_to_remove(hub):
    (hub.repository / "avg_model.pt").write_bytes(b"cut short")
    with pytest.raises(wavesmith.WavesmithError, match=r"is damaged(.|\n)*remove .*hub and run"):
        wavesmith.load("hf:owner/voices")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("folder", ["", "onnx/"])
def test_only_one_of_a_repositorys_onnx_variants_is_fetched(hub, folder):
    (hub.repository / "avg_model.pt").unlink()
    (hub.repository / "onnx").mkdir()
    names = {"input_names": ["feats"], "output_names": ["embs"]}
    path = hub.repository / f"{folder}model.onnx"
    torch.onnx.export(nn.Linear(80, 6), (torch.zeros(1, 50, 80),), path, dynamo=False, **names)
    for variant in (f"{folder}model_int8.onnx", "onnx/model_fp16.onnx"):
        shutil.copy(path, hub.repository / variant)
    assert wavesmith.load("hf:owner/voices").embed(sweeps()).shape == (6,)
    assert list(hub.snapshot.rglob("*.onnx")) == [hub.snapshot / f"{folder}model.onnx"]
