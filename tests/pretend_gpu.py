"""A GPU that is not there: tensors on the CPU whose storage is marked, and which say that they are on cuda:0.

Their values are real, so whole commands run. It finds operations that mix devices, and arrays taken from a GPU
tensor. It sees nothing of autocast, cuDNN, NCCL or the backward pass.
"""

import time
import traceback
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = torch.device("cuda", 0)
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "ctc_loss"}
PASSED_THROUGH = {"__set__", "device", "_parse_to", "untyped_storage", "__deepcopy__"}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_pretended", False)


def put_on_gpu(tensor):
    tensor.untyped_storage().is_pretended = True
    return tensor


def names_gpu(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def on_cpu(arguments):
    return tree_map(lambda value: "cpu" if names_gpu(value) else value, arguments)


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.faults = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if name in PASSED_THROUGH:
            return function(*args, **kwargs)
        if name == "pin_memory":
            return args[0]
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, args, kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        self._check(name, args, tensors)
        is_result_on_gpu = is_on_gpu(args[0]) if name == "copy_" else any(map(is_on_gpu, tensors))
        if kwargs.get("device") is not None:
            is_result_on_gpu = names_gpu(kwargs["device"])
            kwargs = kwargs | {"device": "cpu"}
        result = function(*args, **kwargs)
        for leaf in tree_leaves(result) if is_result_on_gpu else ():
            if isinstance(leaf, torch.Tensor) and all(leaf is not tensor for tensor in tensors):
                put_on_gpu(leaf)
        return result

    def _attribute(self, getter, tensor):
        value = getter(tensor)
        if not is_on_gpu(tensor):
            return value
        pretended = {"device": GPU, "is_cuda": True, "is_cpu": False}
        value = pretended.get(getattr(getter.__self__, "__name__", ""), value)
        return put_on_gpu(value) if isinstance(value, torch.Tensor) else value

    def _moved(self, name, args, kwargs):
        places = [value for value in (*args[1:], *kwargs.values()) if isinstance(value, str | torch.device)]
        goal = names_gpu(places[0]) if places else {"cpu": False, "cuda": True, "to": is_on_gpu(args[0])}[name]
        result = torch.Tensor.to(*on_cpu(args), **on_cpu(kwargs)) if name == "to" else args[0]
        result = result if goal == is_on_gpu(args[0]) else result.clone()
        return put_on_gpu(result) if goal else result

    def _check(self, name, args, tensors):
        if not any(map(is_on_gpu, tensors)) or name in MAY_MIX:
            return
        if name in ("__getitem__", "__setitem__") and is_on_gpu(args[0]):  # indices may be anywhere
            tensors = [value for value in args[2:] if isinstance(value, torch.Tensor)]
        if name in ("numpy", "__array__") or any(tensor.ndim and not is_on_gpu(tensor) for tensor in tensors):
            ours = [frame for frame in traceback.extract_stack() if "wavesmith" in Path(frame.filename).parts]
            self.faults.add((name, *(f"{frame.filename}:{frame.lineno}" for frame in ours[-1:])))


class Event:
    def __init__(self, enable_timing):
        self.time = 0.0

    def record(self):
        self.time = time.perf_counter()

    def synchronize(self):
        pass

    def elapsed_time(self, end):
        return 1000 * (end.time - self.time)


def pretend_gpu(monkeypatch, gigabytes=8):
    def pick_device(name):
        return torch.device("cpu") if name == "cpu" else GPU

    monkeypatch.setattr("wavesmith.engine.world.pick_device", pick_device)
    monkeypatch.setattr("wavesmith.nn.devices.pick_device", pick_device)
    monkeypatch.setattr("wavesmith.tasks.basecaller.crf.gpu._triton_works", lambda device: False)
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: False)  # a CUDA build has it
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gigabytes * 1e9))
    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext())
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    return PretendGpu()
