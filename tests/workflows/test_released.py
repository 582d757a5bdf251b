"""Names and hf: references, against a stand-in for huggingface_hub's download."""

import json
import shutil
from fnmatch import fnmatch
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from huggingface_hub import errors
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

    def download(name, revision, allow_patterns):
        state.calls.append((name, revision))
        if state.fault:
            raise state.fault
        state.snapshot.mkdir(parents=True, exist_ok=True)
        for file in repository.iterdir():
            if any(fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, state.snapshot)
        return state.snapshot

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setenv("WAVESMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return state


def refusal(kind, status):
    response = SimpleNamespace(status_code=status, headers={}, request=None)
    return kind("refused", response=response)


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
        (errors.LocalEntryNotFoundError("no network"), "cannot be reached. Connect once"),
        (refusal(errors.GatedRepoError, 403), "is gated. Accept its conditions"),
        (refusal(errors.RepositoryNotFoundError, 404), "no such repository. Check its spelling"),
        (refusal(errors.HfHubHTTPError, 503), "refused it, with status 503"),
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
