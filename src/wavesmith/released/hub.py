"""Fetching a repository's weights and configs from the Hugging Face Hub. Its code is never fetched."""

import re
from pathlib import Path
from typing import NamedTuple

from wavesmith.errors import WavesmithError
from wavesmith.released.catalogue import RELEASED, ReleasedModel

_REFERENCE = re.compile(r"hf:(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w.-]*))?", re.ASCII)
_DESCRIPTIONS = ["config.json", "preprocessor_config.json", "config.yaml", "README.md"]
_WEIGHTS = (
    ["model.safetensors", "model-*-of-*.safetensors"],
    ["pytorch_model*.bin", "avg_model", "avg_model.pt", "embedding_model.ckpt", "campplus_*"],
    ["model.onnx", "model.onnx_data"],
    ["*.onnx"],
    ["onnx/model.onnx", "onnx/model.onnx_data"],
)
"""A repository often holds one model in several forms. The first form that it has is the only one fetched."""
_REMEDIES = {
    401: "Check your token: run `hf auth login`, or set HF_TOKEN.",
    403: "Check that your token may read it, and that no proxy blocks it.",
    407: "Your proxy asks for a login. Check HTTPS_PROXY.",
    429: "It has had too many requests from here. Wait a few minutes, or log in with `hf auth login`.",
}
_BY_HAND = "Or copy the repository's files here by other means, and run `wavesmith import` on their folder."


class HubModel(NamedTuple):
    repository: str
    revision: str | None
    known: ReleasedModel | None

    def __str__(self) -> str:
        return f"hf:{self.repository}"


def hub_model(name: str | Path) -> HubModel | None:
    """What a NAME or hf:OWNER/REPO[@REVISION] stands for. A file or folder of that name comes first."""
    if Path(name).exists():
        return None
    text = name if isinstance(name, str) else name.as_posix()
    if known := RELEASED.get(text.lower()):
        return HubModel(known.repository, known.revision, known)
    if not text.startswith("hf:"):
        return None
    reference = _REFERENCE.fullmatch(text)
    if reference is None:
        raise WavesmithError(f"{text}: expected hf:OWNER/REPO[@REVISION], such as hf:openai/whisper-tiny.")
    repository = reference["repository"]
    known = next((model for model in RELEASED.values() if model.repository.lower() == repository.lower()), None)
    return HubModel(
        known.repository if known else repository, reference["revision"] or (known and known.revision), known
    )


def download(model: HubModel) -> Path:
    """Returns the folder, in huggingface_hub's cache, whose name is the revision."""
    for patterns in _WEIGHTS:
        folder = _snapshot(model, _DESCRIPTIONS + patterns)
        if any(file for pattern in patterns for file in folder.glob(pattern)):
            return folder
    raise WavesmithError(f"{model}: holds no weights under a name that is known here. {_BY_HAND}")


def _snapshot(model: HubModel, patterns: list[str]) -> Path:
    from huggingface_hub import errors, snapshot_download

    # The Hub's * also matches across folders.
    deeper = "*/" * (1 + max(pattern.count("/") for pattern in patterns)) + "*"
    try:
        return Path(
            snapshot_download(
                model.repository, revision=model.revision, allow_patterns=patterns, ignore_patterns=deeper
            )
        )
    except errors.GatedRepoError as error:
        remedy = "Accept its conditions on its page at the Hugging Face Hub, then run `hf auth login` or set HF_TOKEN."
        raise WavesmithError(f"{model}: is gated. {remedy}") from error
    except errors.RepositoryNotFoundError as error:
        remedy = "Check its spelling. If it is private, run `hf auth login` or set HF_TOKEN."
        raise WavesmithError(f"{model}: the Hub has no such repository. {remedy}") from error
    except errors.RevisionNotFoundError as error:
        raise WavesmithError(f"{model}: has no revision {model.revision}. Name one as {model}@REVISION.") from error
    except Exception as error:  # the errors of its HTTP client share no base class with its own
        raise WavesmithError(f"{model}: {_cause(error)} {_BY_HAND}") from error


def _cause(error: Exception) -> str:
    from huggingface_hub import errors

    answer = next((e for e in (error, error.__cause__) if isinstance(e, errors.HfHubHTTPError)), None)
    if answer is not None:
        status = answer.response.status_code
        remedy = _REMEDIES.get(status, "The fault may be the Hub's. Run the same command again later.")
        return f"the Hub refused it, with status {status}. {remedy}"
    if any(isinstance(e, errors.OfflineModeIsEnabled) for e in (error, error.__cause__)):
        return "has not been fetched yet, and HF_HUB_OFFLINE is set. Connect once, with it unset."
    if isinstance(error, errors.LocalEntryNotFoundError):
        return f"has not been fetched yet, and the Hub cannot be reached: {error.__cause__ or error}. Connect once."
    return f"its download broke off: {error}. Run the same command again."
