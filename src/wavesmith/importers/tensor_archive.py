"""Dorado's NAME.tensor: a TorchScript archive with one parameter. Only its data is read, and its code never is."""

import io
import math
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wavesmith.errors import WavesmithError

MAX_MEGABYTES = 512

_STORAGES = {
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.DoubleStorage": torch.float64,
}


class _Inert:
    """Stands in for the module, and for the call that would rebuild its tensor."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments


class _InertUnpickler(pickle.Unpickler):
    def __init__(self, content: bytes, path: Path) -> None:
        super().__init__(io.BytesIO(content))
        self.path = path

    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module}.{name}"
        if wanted in _STORAGES:
            return _STORAGES[wanted]
        if wanted.startswith("__torch__.") or wanted in ("torch._utils._rebuild_tensor_v2", "collections.OrderedDict"):
            return type(name, (_Inert,), {})
        raise WavesmithError(f"{self.path}: is refused, as it holds more than a tensor of floats ({wanted}).")

    def persistent_load(self, storage: Any) -> Any:
        return storage


def read_tensor(path: Path) -> np.ndarray:
    try:
        array = _read(path)
    except WavesmithError:
        raise
    except Exception as error:  # a damaged archive or pickle can fail in any way
        raise WavesmithError(f"{path}: is damaged, or is not one of Dorado's tensors.") from error
    if not np.isfinite(array).all():
        raise WavesmithError(f"{path}: holds weights that are not finite.")
    return array


def _read(path: Path) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_MEGABYTES * 2**20:
            raise WavesmithError(f"{path}: is larger than the limit of {MAX_MEGABYTES} MB.")
        root = archive.namelist()[0].partition("/")[0]
        module = _InertUnpickler(archive.read(f"{root}/data.pkl"), path).load()
        (_, dtype, key, *_), offset, shape, strides, *_ = vars(module)["0"].arguments
        values = torch.frombuffer(bytearray(archive.read(f"{root}/data/{key}")), dtype=dtype)
    if math.prod(shape) > len(values):
        raise ValueError("its shape is larger than its data")
    return values.as_strided(shape, strides, offset).float().contiguous().numpy()
