"""Reading other tools' checkpoints. They are all pickles, so only plain data is let through."""

import codecs
import pickle
import re
import warnings
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy._core import multiarray, numeric

from wavesmith.errors import WavesmithError, some_of

MAX_GIGABYTES = 4
# Where a tool keeps its weights in a folder. Of numbered files, the highest counts.
_USUAL_NAMES = (
    "encoder.pt",
    "pretrained.pt",
    "embedding_model.ckpt",
    "model.pdparams",
    "weights_*.tar",
    "FE_e*.ckpt",
    "*.pth",
)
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


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    tensors: dict[str, np.ndarray]
    """The network's weights, in their stored order, without the prefixes of wrappers such as DataParallel."""
    fields: dict[str, Any]
    """Everything at the top level of the file."""
    config: Path | None
    """The tool's own settings file, if the user named one."""

    def renamed(self, rules: Iterable[tuple[str, str]]) -> dict[str, np.ndarray]:
        """Apply each (pattern, replacement) in turn to every name."""
        names = list(self.tensors)
        for pattern, replacement in rules:
            names = [re.sub(pattern, replacement, name) for name in names]
        return dict(zip(names, self.tensors.values(), strict=True))


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _PLAIN:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")
        return _PLAIN[f"{module}.{name}"]


def read_checkpoint(source: Path, config: Path | None = None) -> Checkpoint:
    path = _find(source)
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
    return Checkpoint(path, tensors, fields, config)


def _find(source: Path) -> Path:
    if source.is_file():
        return source
    if not source.exists():
        raise WavesmithError(f"{source}: no such file or folder.")
    for pattern in _USUAL_NAMES:
        if found := list(source.glob(pattern)):
            return max(found, key=lambda path: ([int(number) for number in re.findall("[0-9]+", path.name)], path))
    raise WavesmithError(f"{source}: holds none of {', '.join(_USUAL_NAMES)}. Name the checkpoint file itself.")


def _unpickle(path: Path) -> Any:
    if path.suffix.lower() == ".pdparams":
        with path.open("rb") as file:
            return _PlainUnpickler(file, encoding="latin1").load()
    # Training scripts often store their metrics as NumPy values.
    numbers = [type(np.dtype(code)) for code in "?bhilqBHILQefd"]
    allowed: list[Any] = [*numbers, *((value, name) for name, value in _NUMPY.items())]
    with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"):
        return torch.load(path, map_location="cpu", weights_only=True)


def _is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor) or (isinstance(value, np.ndarray) and value.dtype.kind in "fiu")


def _as_array(value: torch.Tensor | np.ndarray) -> np.ndarray:
    return value.detach().float().numpy() if isinstance(value, torch.Tensor) else value.astype(np.float32)
