"""What the compiled loops share."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np

from wavesmith.errors import require_extra
from wavesmith.inference.lanes import is_in_lane

require_extra("nanopore", "numba")

import numba  # noqa: E402

T = TypeVar("T")

# Sums may be reordered, so that loops vectorise, but a NaN must still come out as one.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {"nogil": True, "cache": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
compiled: Callable[[Any], Any] = numba.njit(**_OPTIONS)
inlined: Callable[[Any], Any] = numba.njit(**_OPTIONS, inline="always")
f32 = np.float32
_SATURATED = f32(30)


@inlined
def exp(x: np.float32) -> np.float32:
    """Good to about 1e-5, for x from -32 to 32. Unlike the library's, it vectorises."""
    y = x * f32(1 / 128)
    y = y + y * y * (f32(1 / 2) + y * (f32(1 / 6) + y * (f32(1 / 24) + y * (f32(1 / 120) + y * f32(1 / 720)))))
    y += f32(1)
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@inlined
def log1p(x: np.float32) -> np.float32:
    """For x from 0 to 1."""
    z = x / (f32(2) + x)
    w = z * z
    return z * (f32(2) + w * (f32(2 / 3) + w * (f32(2 / 5) + w * (f32(2 / 7) + w * (f32(2 / 9) + w * f32(2 / 11))))))


@inlined
def sigmoid(x: np.float32) -> np.float32:
    return f32(1) / (f32(1) + exp(_SATURATED if x < -_SATURATED else -_SATURATED if x > _SATURATED else -x))


@inlined
def tanh(x: np.float32) -> np.float32:
    return f32(2) * sigmoid(f32(2) * x) - f32(1)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def in_parallel(function: Callable[[Any], T], items: Iterable[Any], threads: int | None = None) -> list[T]:
    """Compiled loops release the interpreter's lock, so threads suffice. A lane has only its own."""
    if is_in_lane():
        return list(map(function, items))
    return list(_pool(threads or numba.config.NUMBA_NUM_THREADS).map(function, items))  # type: ignore[attr-defined]
