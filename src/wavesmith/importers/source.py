"""What an importer is given. Other tools' checkpoints are pickles, so only plain data is let through."""

import codecs
import pickle
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy._core import multiarray, numeric

from wavesmith.errors import WavesmithError, some_of
from wavesmith.models.store import SavedModel

MAX_GIGABYTES = 4

_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")
_NUMPY = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    **{
        f"numpy.{core}.multiarray.{name}": getattr(multiarray, name)
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    },
    **{f"numpy.{core}.numeric._frombuffer": vars(numeric)["_frombuffer"] for core in ("core", "_core")},
}
_PLAIN = _NUMPY | {"collections.OrderedDict": OrderedDict, "builtins.tuple": tuple, "_codecs.encode": codecs.encode}

_PYANNOTE_RECORDS = (
    *(f"pyannote.audio.core.task.{name}" for name in ("Specifications", "Problem", "Resolution")),
    "torch.torch_version.TorchVersion",
)
_DEEPSPEECH_CONFIGS = (
    "Adam Apex Augmentation BiDirectional Checkpoint Data DeepSpeech FileCheckpoint GCSCheckpoint Optim SGD Spect "
    "Training UniDirectional Visualization"
)
_DEEPSPEECH_RECORDS = (
    *(f"deepspeech_pytorch.configs.train_config.{name}Config" for name in _DEEPSPEECH_CONFIGS.split()),
    "deepspeech_pytorch.configs.train_config.DeepSpeechTrainerConf",
    *(f"deepspeech_pytorch.enums.{name}" for name in ("DistributedBackend", "RNNType", "SpectrogramWindow")),
    *(f"deepspeech_pytorch.checkpoint.{name}CheckpointHandler" for name in ("", "File", "GCS")),
    "hydra_configs.pytorch_lightning.callbacks.ModelCheckpointConf",
    "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint",
    *(f"torch.nn.modules.rnn.{name}" for name in ("GRU", "LSTM", "RNN")),
)
_OMEGACONF_RECORDS = (
    *(f"omegaconf.{name}" for name in ("base.ContainerMetadata", "base.Metadata")),
    *(f"omegaconf.{name}" for name in ("dictconfig.DictConfig", "listconfig.ListConfig")),
    *(f"omegaconf.nodes.{name}Node" for name in ("Any", "Boolean", "Enum", "Float", "Integer", "String")),
    # It notes each value's type.
    *(f"builtins.{name}" for name in ("bool", "dict", "float", "int", "list", "str", "tuple")),
    *("typing.Any", "typing.List", "_operator.getitem"),
)


class Record:
    """Stands in for a class that only describes a model: it keeps the attributes, and has none of the code."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments


class Tensors(dict[str, np.ndarray]):
    """A checkpoint's weights. One that is missing or misshapen is the file's fault; any other error is ours."""

    def __init__(self, path: Path, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(arrays)
        self.path = path

    def __missing__(self, name: str) -> np.ndarray:
        raise WavesmithError(f"{self.path}: is incomplete: {name!r} is missing.")

    def shape(self, name: str, dimensions: int) -> tuple[int, ...]:
        if self[name].ndim != dimensions:
            raise WavesmithError(
                f"{self.path}: {name!r} has the shape {self[name].shape}, not {dimensions} dimensions."
            )
        return self[name].shape

    def renamed(self, rules: Iterable[tuple[str, str]]) -> "Tensors":
        """Apply each (pattern, replacement) in turn to every name."""
        names = list(self)
        for pattern, replacement in rules:
            names = [re.sub(pattern, replacement, name) for name in names]
        return Tensors(self.path, dict(zip(names, self.values(), strict=True)))


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    tensors: Tensors
    """In their stored order, without the prefixes of wrappers such as DataParallel."""
    fields: dict[str, Any]
    """Everything at the top level of the file."""


@dataclass(frozen=True)
class Source:
    path: Path
    """A file or a folder, as the user named it."""
    config: Path | None
    """The tool's own settings file, if the user named one."""
    usual_names: tuple[str, ...]
    """Patterns for where tools keep their weights in a folder. Of numbered files, the highest counts."""

    @cached_property
    def checkpoint(self) -> Checkpoint:
        if self.path.is_file():
            return read_checkpoint(self.path)
        for pattern in self.usual_names:
            if found := list(self.path.glob(pattern)):
                return read_checkpoint(
                    max(found, key=lambda path: (list(map(int, re.findall("[0-9]+", path.name))), path))
                )
        raise WavesmithError(
            f"{self.path}: holds none of {', '.join(self.usual_names)}. Name the checkpoint file itself."
        )

    def refuse_config(self, origin: str) -> None:
        if self.config:
            raise WavesmithError(f"--config does not apply to {self.path}, a {origin} model.")


class Importer(NamedTuple):
    name: str
    """What it opens."""
    usual_names: tuple[str, ...]
    recognises: Callable[[Source], bool]
    convert: Callable[[Source], SavedModel]
    """Raises a WavesmithError that says why, if it must refuse what it recognised."""


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _PLAIN:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")
        return _PLAIN[f"{module}.{name}"]


def read_checkpoint(path: Path) -> Checkpoint:
    if path.stat().st_size > MAX_GIGABYTES * 2**30:
        raise WavesmithError(f"{path}: is larger than the limit of {MAX_GIGABYTES} GB.")
    try:
        content = _unpickle(path)
    except Exception as error:  # a damaged pickle can fail in any way
        if called := re.search(r"GLOBAL (\S+)", str(error)):
            raise WavesmithError(
                f"{path}: is refused, as loading it would run code ({called[1]}). Save the plain, unquantised weights."
            ) from None
        raise WavesmithError(f"{path}: is damaged, or is not a checkpoint.") from error
    fields = content if isinstance(content, dict) else {}
    state = next((fields[key] for key in ("model_state", "state_dict") if isinstance(fields.get(key), dict)), fields)
    tensors = {_WRAPPERS.sub("", str(name)): _as_array(value) for name, value in state.items() if _is_tensor(value)}
    if unusable := [name for name, array in tensors.items() if not np.isfinite(array).all()]:
        raise WavesmithError(f"{path}: holds weights that are not finite, in {some_of(unusable, 3)}")
    return Checkpoint(path, Tensors(path, tensors), fields)


def _unpickle(path: Path) -> Any:
    if path.suffix.lower() == ".pdparams":
        with path.open("rb") as file:
            return _PlainUnpickler(file, encoding="latin1").load()
    # Training scripts often store their metrics as NumPy values.
    numbers = [type(np.dtype(code)) for code in "?bhilqBHILQefd"]
    allowed: list[Any] = [*numbers, *((value, name) for name, value in _NUMPY.items())]
    allowed += [(Record, name) for name in _PYANNOTE_RECORDS + _DEEPSPEECH_RECORDS + _OMEGACONF_RECORDS]
    allowed.append((_empty_dict, "collections.defaultdict"))
    with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"):
        return torch.load(path, map_location="cpu", weights_only=True)


def _empty_dict(*factory: object) -> dict[Any, Any]:
    return {}


def _is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor) or (isinstance(value, np.ndarray) and value.dtype.kind in "fiu")


def _as_array(value: torch.Tensor | np.ndarray) -> np.ndarray:
    return value.detach().float().numpy() if isinstance(value, torch.Tensor) else value.astype(np.float32)
