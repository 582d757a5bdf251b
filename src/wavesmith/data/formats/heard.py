"""The hidden file beside a result that lists the recordings which were analysed, since some may have no row.

It holds JSON lines: first what is true of the whole result, and then one line for each recording.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from wavesmith.data.formats.source_paths import recording_at, source_path_of
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError
from wavesmith.files import atomic_write, read_text

_ENDING = ".recordings.jsonl"


class Heard(NamedTuple):
    """A recording that was analysed."""

    path: str
    """Its id."""
    source_path: str
    """With its segment and channel."""
    span: tuple[float, float] | None = None
    """In seconds of the file, if that is known without opening it."""
    rate: float = 0.0
    """Of a sensor's file, if the user stated it."""

    @classmethod
    def of(cls, recording: Recording, span: tuple[float, float] | None = None) -> "Heard":
        return cls(recording.id, source_path_of(recording), span, recording.rate)

    def at(self, recording: Recording) -> "Heard":
        """The same, at the place to which it has moved."""
        return self._replace(source_path=source_path_of(recording))

    @property
    def recording(self) -> Recording:
        return recording_at(self.source_path)._replace(id=self.path, rate=self.rate)


def record_path(result: Path) -> Path:
    real = Path(os.path.realpath(result))
    return real / _ENDING if real.is_dir() else real.with_name(f".{real.name}{_ENDING}")


@contextmanager
def writing_record(result: Path, facts: dict[str, Any]) -> Iterator[Callable[[object], object]]:
    """Gives a function that adds a line."""
    with atomic_write(record_path(result)) as file:

        def add(line: object) -> object:
            return file.write(json.dumps(line).encode() + b"\n")

        add(facts)
        yield add


def write_heard(table: Path, heard: Iterable[Heard], **facts: Any) -> None:
    with writing_record(table, facts) as add:
        for one in heard:
            add(one)


def read_record(result: Path, parse: Callable[[Any], Any] = Heard._make) -> tuple[dict[str, Any], list[Any]]:
    """The facts, and the parsed lines. Both are empty if there is no record."""
    path = record_path(result)
    if not path.is_file():
        return {}, []
    try:
        facts, *lines = map(json.loads, read_text(path).splitlines())
        return dict(facts), list(map(parse, lines))
    except (ValueError, TypeError, LookupError) as error:
        raise WavesmithError(f"{path}: is damaged. Delete it, and repeat the command that wrote {result}.") from error
