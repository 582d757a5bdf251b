"""Running compiled loops between torch's own operations, in a training step."""

import ctypes
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import torch

from wavesmith.inference.lanes import is_in_lane
from wavesmith.tasks.basecaller.kernels import in_parallel

_TeamWork = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_start_team = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
"""The entry to torch's OpenMP threads, on the platforms that have it."""


def on_torch_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Those threads spin for milliseconds after each operation, and would take the cores from any others."""
    if _start_team is None or is_in_lane():
        return in_parallel(function, items, torch.get_num_threads())
    waiting = deque(enumerate(items))
    results = [None] * len(waiting)
    errors: list[BaseException] = []

    def take_turns(_: object) -> None:
        with suppress(IndexError):
            while not errors:
                number, item = waiting.popleft()
                try:
                    results[number] = function(item)
                except BaseException as error:  # An exception cannot pass through C.
                    errors.append(error)

    _start_team(_TeamWork(take_turns), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
    return results
