"""Encoders and tasks that users define. They are found by name, so no model file ever names code to run."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from wavesmith.errors import WavesmithError

T = TypeVar("T")


class UserTask(NamedTuple):
    outputs: int
    target: Callable[[str], Sequence[float]]
    loss: Callable[[Any, Any], Any]


ENCODERS: dict[str, Callable[..., Any]] = {}
TASKS: dict[str, UserTask] = {}


def add(registry: dict[str, T], name: str, entry: T) -> None:
    if not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise WavesmithError(f"{name!r}: a name must be one word.")
    registry[name] = entry


def how_to_register(kind: str) -> str:
    return (
        f"For your own, call wavesmith.register_{kind} first, or give the file that does: wavesmith --plugin FILE ..."
    )
