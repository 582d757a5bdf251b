"""What the runner needs to know of an operation: its items of work, and how to do some of them."""

import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from pydantic import TypeAdapter

from wavesmith.data.recording import Problem
from wavesmith.notices import Notice

T = TypeVar("T")


class Item(NamedTuple):
    """What is done whole or not at all, such as one recording."""

    id: str
    stamp: str
    """Changes whenever the result might, as when its file does."""
    group: str
    """Items of one group go to a worker together, such as the segments of one file."""
    cost: float
    """Its share of a job. A job should take a few seconds."""
    content: Any
    """Whatever else a worker needs, as JSON holds it."""
    file: str = ""
    """The path of the file that it is read from."""


class Outcome(NamedTuple):
    parts: Iterable[bytes] = ()
    """The result."""
    notices: Sequence[Notice] = ()
    kind: str = ""
    """Of the problem, if there is no result."""
    cause: str = ""


@dataclass
class Findings:
    """What the caller is told besides the results."""

    problems: list[Problem] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)


class Work(Protocol):
    """It is pickled for each worker."""

    def open(self) -> None:
        """Load what is slow to load."""

    def outcomes(self, items: Sequence[Item]) -> Iterator[Outcome]:
        """One for each item, in order. The same items must always give the same bytes."""


@runtime_checkable
class ThreadedWork(Work, Protocol):
    """Work that leaves the interpreter's lock free, and that several threads may do at once.

    Its workers are threads of this process, so they share one model and whatever else is large.
    """

    def job_cost(self) -> float:
        """Load what is slow to load, and say how large a job should be on its device."""


class Codec(NamedTuple, Generic[T]):
    """A result as the store holds it. Reading one back runs no code."""

    encode: Callable[[T], Iterable[bytes]]
    decode: Callable[[Iterable[bytes]], T]


def as_json(kind: Any) -> Codec[Any]:
    """For results of this type, which is made of dataclasses, containers, text and numbers."""

    def encode(result: object) -> list[bytes]:
        return [zlib.compress(json.dumps(_adapter(kind).dump_python(result)).encode(), 1)]

    return Codec(encode, lambda parts: _adapter(kind).validate_python(json.loads(zlib.decompress(b"".join(parts)))))


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _array_bytes(array: np.ndarray) -> list[bytes]:
    file = io.BytesIO()
    np.save(file, array)
    return [file.getvalue()]


AS_ARRAY = Codec[np.ndarray](_array_bytes, lambda parts: np.load(io.BytesIO(b"".join(parts))))
