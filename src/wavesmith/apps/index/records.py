"""What an index holds of each recording."""

import json
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from wavesmith.data.formats.heard import Heard
from wavesmith.data.formats.source_paths import source_path_of
from wavesmith.data.recording import Recording
from wavesmith.inference.work import AS_ARRAY, Codec


class Indexed(NamedTuple):
    """What a model made of one recording."""

    start: float
    """Where the stretch that was heard starts in its file, in seconds."""
    end: float
    vectors: np.ndarray
    """(rows, size). There may be no rows. The type and the size are the same throughout an index."""
    details: Any = None
    """Whatever else is kept, as JSON holds it."""


class Entry(NamedTuple):
    """A recording in an index."""

    number: int
    """It stays the same when the recording moves, and is never given to another."""
    recording: Recording
    """Its id, and its file, segment and channel. Separate commands may have given two recordings one id."""
    start: float
    end: float
    shard: int
    first: int
    """Its first row in that shard."""
    rows: int

    @property
    def source_path(self) -> str:
        """For a table with times of its own."""
        return source_path_of(self.recording, with_span=False)

    @property
    def heard(self) -> Heard:
        return Heard.of(self.recording, (self.start, self.end))

    def source_of(self, channel: int | None) -> str:
        """For something that was found in one of its channels, or in all."""
        return source_path_of(self.recording._replace(channel=channel), with_span=False)


def packed(details: object) -> bytes | None:
    return None if details is None else zlib.compress(json.dumps(details).encode())


def unpacked(content: bytes | None) -> Any:
    return None if content is None else json.loads(zlib.decompress(content))


def _encode(indexed: Indexed) -> list[bytes]:
    return [json.dumps([indexed.start, indexed.end, indexed.details]).encode(), *AS_ARRAY.encode(indexed.vectors)]


def _decode(parts: Iterable[bytes]) -> Indexed:
    text, *array = parts
    start, end, details = json.loads(text)
    return Indexed(start, end, AS_ARRAY.decode(array), details)


AS_INDEXED = Codec[Indexed](_encode, _decode)
