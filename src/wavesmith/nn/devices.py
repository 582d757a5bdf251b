"""Choosing a device and its number format."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from wavesmith.errors import WavesmithError

MAX_PARAMETERS = 500_000_000
_BATCH_SHARE_OF_CARD = 0.5
"""The rest is for the weights, CUDA itself and other programs."""


class DeviceMemoryError(WavesmithError):
    """The work does not fit in the device's memory."""


def pick_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise WavesmithError(f"device {name!r}: expected auto, cpu or cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise WavesmithError("--device cuda: torch sees no GPU here. Use --device cpu, or install a CUDA torch.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def pick_precision(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}[name]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if torch.backends.cpu.get_cpu_capability() == "AVX2":  # the processor's, or set by ATEN_CPU_CAPABILITY
        return torch.float32
    return torch.bfloat16 if _is_faster_in_bfloat16(torch.cpu.get_capabilities()) else torch.float32


def _is_faster_in_bfloat16(processor: Mapping[str, Any]) -> bool:
    """Emulated, it is many times slower than float32. Without AMX, Intel's multiplies at half the rate."""
    return bool(processor.get("amx_bf16") or (processor.get("avx512_bf16") and "Intel" not in processor["cpu_name"]))


@contextmanager
def size_limited(source: object) -> Iterator[None]:
    """Refuse a network as soon as its layers pass the limit, before their memory is touched."""
    count = 0
    builder = threading.get_ident()

    def add(module: torch.nn.Module, name: str, parameter: torch.Tensor) -> None:
        nonlocal count
        if threading.get_ident() != builder:  # the hook is the whole process's
            return
        count += parameter.numel()
        if count > MAX_PARAMETERS:
            raise WavesmithError(f"{source}: the network has more than the limit of {MAX_PARAMETERS:,} parameters.")

    with torch.nn.modules.module.register_module_parameter_registration_hook(add):
        yield


def batch_bytes(gpu: torch.device) -> int:
    """The memory that a batch may take. It follows the card's size, not what is free, so that a rerun batches alike."""
    return int(_BATCH_SHARE_OF_CARD * torch.cuda.get_device_properties(gpu).total_memory)


def is_gpu_full(error: Exception) -> bool:
    """CUDA's libraries allocate outside torch, and their failures come as plain errors."""
    signs = ("CUDA error: out of memory", "_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


@contextmanager
def memory_explained(remedy: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_gpu_full(error) or isinstance(error, MemoryError) or "can't allocate memory" in str(error):
            raise DeviceMemoryError(f"The device ran out of memory. {remedy}") from error
        raise


def seed_torch(seed: int, device: torch.device) -> None:
    # torch.manual_seed would also seed, and record a stack trace for, each kind of device that is not in use.
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@contextmanager
def torch_random_state_kept(device_name: str = "cpu") -> Iterator[None]:
    on_gpu = pick_device(device_name).type == "cuda" and torch.cuda.is_available()
    with torch.random.fork_rng([torch.cuda.current_device()] if on_gpu else []):
        yield


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Gradients that fade through a recurrent layer become denormal, and Intel processors then run five times slower.

    torch's threads inherit this when they start, so it must come before the first tensor work.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
